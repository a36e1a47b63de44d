import pytest

from opscope import _native
from opscope._capture.fingerprint import fingerprint


@pytest.mark.parametrize(
    ("own", "files", "allowed"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "800000 100000"}, 2),
        ("0::/", {"cpu.max": "99900000 100000"}, 64),
        (
            "5:memory:/a\n4:cpu,cpuacct:/docker/outside",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        *(
            (
                "4:cpuacct,cpu:/",
                {f"{name}/cpu.cfs_quota_us": "50000", f"{name}/cpu.cfs_period_us": "100000"},
                0.5,
            )
            for name in ("cpu,cpuacct", "cpuacct,cpu", "cpu")
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_cpus_allowed_heeds_a_containers_quota(own, files, allowed, tmp_path):
    for name, content in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content + "\n")
    assert _native.cpus_allowed_in(tmp_path, tmp_path / "own", 64) == allowed


@pytest.mark.parametrize("changed", [0, 5000, 131_072, 262_143])
def test_every_byte_of_a_small_model_counts_in_its_fingerprint(changed):
    content = bytearray(256 << 10)
    before = fingerprint(bytes(content))
    content[changed] = 1
    assert fingerprint(bytes(content)) != before


def test_a_huge_model_is_only_sampled(tmp_path):
    path = tmp_path / "huge"
    with path.open("wb") as file:
        file.truncate(1 << 40)  # Sparse. Reading it whole would never end.
    assert fingerprint(path).startswith(f"{1 << 40}-")
