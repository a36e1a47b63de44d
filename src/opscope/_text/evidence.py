"""The sentences of an explanation that are about CPU time, and about why time was lost."""

from collections.abc import Iterator

from opscope._analysis.causes import Diagnosis
from opscope._analysis.comparison import Comparison
from opscope._analysis.cpu_time import cpu_error_ns, usual_share_on_cpu
from opscope._analysis.signs import Signs, signs_of
from opscope._text.values import duration
from opscope._words import counted

# The largest count that the recorder stores.
_MAX_PAGE_FAULTS = 65_534


def off_cpu_sentence(compared: Comparison) -> str:
    signs = signs_of(compared)
    is_explained = signs.waiting_ns or signs.throttled_ns or signs.gil_ns
    reasons = ": stopped, preempted, throttled, or waiting for a lock, a disk or another thread"
    if compared.lasting_loss_ns or not compared.off_cpu_ns:
        what = f"was kept off the CPU for {duration(compared.lost_ns)}"
    else:
        what = f"spent {duration(compared.off_cpu_ns)} more than usual off the CPU"
    return f"Its thread {what}{'' if is_explained else reasons}."


def sign_sentences(diagnosis: Diagnosis, compared: Comparison) -> Iterator[str]:
    """Say why time was lost. For a run that was not slow, tell only of a loss that lasts."""
    if compared.lasting_loss_ns and diagnosis.cause != "off_cpu":
        yield f"Its thread was kept off the CPU for {duration(compared.lasting_loss_ns)}."
    elif diagnosis.doubt == "not slow":
        return
    on_cpu = usual_share_on_cpu(compared.baseline)
    if compared.lasting_loss_ns and on_cpu is not None and on_cpu <= 0.75:
        yield f"The usual runs are off the CPU too, for {1 - on_cpu:.0%} of their time."
    yield from _reasons(signs_of(compared), is_cpu_time_known=compared.run.cpu_ns is not None)


def cpu_time_sentences(diagnosis: Diagnosis) -> Iterator[str]:
    """Give the CPU time if it is known. Where the cause depends on it, say what it cannot tell."""
    run, compared = diagnosis.run, diagnosis.comparison
    is_open = diagnosis.doubt != "not slow" and (
        diagnosis.cause in (None, "one_operator", "outside_operators")
    )
    if run.cpu_ns is not None:
        bound = "at most " if cpu_error_ns(run) else ""
        yield f"The thread was on the CPU for {bound}{duration(run.cpu_ns)} of the run."
    if compared is None or not is_open:
        return
    if run.cpu_ns is None:
        yield (
            "Its CPU time was not measured, so there is no telling whether the thread was working "
            "or was kept off the CPU."
        )
    elif compared.off_cpu_ns is None:
        yield (
            "The calling thread may usually wait for others, so its CPU time cannot tell whether "
            "the work was kept off the CPU."
        )


def _reasons(signs: Signs, *, is_cpu_time_known: bool) -> Iterator[str]:
    if signs.throttled_ns:
        yield f"Its cgroup's CPU limit throttled it for at least {duration(signs.throttled_ns)}."
    if signs.waiting_ns:
        yield f"It spent at least {duration(signs.waiting_ns)} waiting for a CPU."
    if signs.threads_and_cpus:
        threads, cpus = signs.threads_and_cpus
        yield f"The session has more threads than CPUs: {threads:,} threads, and {cpus:g} allowed."
    if signs.gil_ns:
        after = f"{duration(signs.gil_ns)} passed after its last operator"
        if is_cpu_time_known:
            yield f"{after}, most likely waiting for the GIL while another Python thread held it."
        else:
            yield f"{after}, which is when a thread copies the outputs and waits for the GIL."
    if signs.page_faults:
        bound = "at least " if signs.page_faults >= _MAX_PAGE_FAULTS else ""
        faults = counted(signs.page_faults, "page fault")
        yield f"It had {bound}{faults}, as when memory is used for the first time."
    if signs.has_strided_input:
        copied = "An input was strided (not contiguous), so it had to be copied"
        cost = f": {duration(signs.copy_ns)} more than usual passed before the first operator"
        yield f"{copied}{cost if signs.copy_ns else ''}."
