"""The defaults for threads and memory follow the limits of control groups."""

import pytest

from fastroc import containers, threads
from fastroc.engine import memory


@pytest.fixture
def root(tmp_path):
    def root(groups, settings):
        (tmp_path / "proc/self").mkdir(parents=True)
        (tmp_path / "proc/self/cgroup").write_text(groups)
        for name, value in settings.items():
            (path := tmp_path / "sys/fs/cgroup" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
        return tmp_path

    return root


def test_memory_limits_of_nested_groups(root):
    settings = {
        "jobs/one/memory.max": "max",
        "jobs/one/memory.high": 5,
        "jobs/memory.max": 7,
        "jobs/two/memory.max": 1,
        "memory/memory.limit_in_bytes": 9,
    }
    assert sorted(containers.memory_limits(root("4:memory:/old\n0::/jobs/one\n", settings))) == [5, 7, 9]


@pytest.mark.parametrize(
    ("groups", "settings", "cores"),
    [
        ("0::/\n", {"cpu.max": "150000 100000"}, {2}),
        ("0::/\n", {"cpu.max": "max 100000"}, set()),
        ("0::/pod/job\n", {"pod/job/cpu.max": "800000 100000", "pod/cpu.max": "5000 50000"}, {8, 1}),
        ("3:cpu,cpuacct:/docker/a1\n", {"cpu/cpu.cfs_quota_us": 300000, "cpu/cpu.cfs_period_us": 100000}, {3}),
        ("3:cpu,cpuacct:/a\n", {"cpu,cpuacct/a/cpu.cfs_quota_us": 40, "cpu,cpuacct/a/cpu.cfs_period_us": 10}, {4}),
        ("3:cpu:/\n2:cpuset:/\n", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, set()),
    ],
)
def test_cpu_quotas(root, groups, settings, cores):
    assert set(containers.cpu_quotas(root(groups, settings))) == cores


def test_a_system_without_control_groups(tmp_path):
    assert containers.cpu_quotas(tmp_path) == containers.memory_limits(tmp_path) == []


def test_the_defaults_follow_the_tightest_limit(monkeypatch):
    monkeypatch.setattr(threads, "_cpu_quotas", lambda: [64, 1])
    monkeypatch.setattr(containers, "memory_limits", lambda root: [2**40, 2**20])
    assert (threads.usable_cores(), memory.default_limit.__wrapped__()) == (1, 2**19)
