import pytest

from asyncmr.worker.config import machine_cpus, machine_memory_bytes

VERSION_2 = {
    "a/cpu.max": "150000 100000",
    "a/b/cpu.max": "max 100000",
    "a/memory.max": "max",
    "a/b/memory.max": "4096",
}
VERSION_1 = {
    "cpu/cpu.cfs_quota_us": "50000",
    "cpu/cpu.cfs_period_us": "100000",
    "memory/memory.limit_in_bytes": "4096",
}


@pytest.mark.parametrize(
    ("own", "files"), [("0::/a/b", VERSION_2), ("2:cpu,cpuacct:/x\n1:memory:/x", VERSION_1)]
)
def test_a_worker_offers_no_more_than_its_cgroups_allow(tmp_path, own, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (named | {"proc/self/cgroup": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")

    assert (machine_cpus(tmp_path), machine_memory_bytes(tmp_path)) == (1, 4096)
