import pytest

from opscope._analysis.notices import notices, oversubscription
from opscope._api.profile import data_of
from tests.profiles import RunRow, make_profile, operator

CUDA = "CUDAExecutionProvider"


def notices_of(*operators):
    return notices(data_of(make_profile(operators, [RunRow(1000)])))


@pytest.mark.parametrize(
    "placement",
    ["CPUExecutionProvider", "XnnpackExecutionProvider", "DnnlExecutionProvider", "CPU", "XNNPACK"],
)
def test_a_model_on_the_cpu_has_none(placement):
    assert notices_of(operator("a", placement=placement), operator("b")) == []


def test_times_taken_on_the_device_need_none():
    assert notices_of(operator("a", placement="TensorRT", timed_on="device")) == []


def test_an_accelerator_brings_host_times_fallback_and_copies():
    host, fallback, copies = notices_of(
        operator("in", "MemcpyFromHost", placement=CUDA),
        operator("conv", "Conv", placement=CUDA),
        operator("out", "MemcpyToHost", placement=CUDA),
        operator("pick", "NonZero"),
    )
    assert host.text.startswith(f"Operators on {CUDA} were timed on the host")
    assert fallback.text == "1 of 4 operators fell back to the CPU."
    assert [each.name for each in fallback.operators] == ["pick"]
    assert [each.name for each in copies.operators] == ["in", "out"]


def test_children_that_outweigh_their_parent_are_overlap():
    (notice,) = notices_of(operator("if"), operator("a", parent=0), operator("b", parent=0))
    assert notice.text.startswith("Operators overlap")


@pytest.mark.parametrize(("threads", "cpus"), [(4, 4), (2, 2.5), (1, 0.5), (None, 2), (8, None)])
def test_threads_that_fit_or_are_unknown_get_no_warning(threads, cpus):
    assert oversubscription(threads, cpus) is None


@pytest.mark.parametrize(
    ("cpus", "allowed", "advice"), [(2.5, "2.5 CPUs", 2), (1, "1 CPU", 1), (0.5, "0.5 CPUs", 1)]
)
def test_more_threads_than_cpus(cpus, allowed, advice):
    assert oversubscription(3, cpus) == (
        f"The runtime has 3 threads but the process is allowed {allowed}, so they wait for each "
        f"other and latency suffers. Set threads to {advice}."
    )
