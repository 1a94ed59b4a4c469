"""Jobs that cannot fit are refused by the limits of the process and its container."""

import subprocess
import sys

import pytest

from harmonium._memory import _group_limits

UNDER_A_LIMIT = """
import resource, psutil, harmonium as hm
hm.RBM(1, 1)
room = psutil.Process().memory_info().vms + 2 * 10**9
resource.setrlimit(resource.RLIMIT_AS, (room, room))
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for job in (
    lambda: hm.RBM(4, 100_000_000),
    lambda: hm.RBM(1000, 600_000),
    lambda: hm.fit(hm.RBM(1000, 300_000), [[0] * 1000]),
    lambda: hm.fit(hm.RBM(2, 2), [[0, 1]], method=hm.PCD(chains=10_000_000)),
    lambda: hm.log_partition(hm.RBM(2, 2), method="ais", chains=10_000_000),
    lambda: hm.sample(hm.RBM(2, 2), 200_000_000),
):
    try:
        job()
    except (MemoryError, ValueError) as error:
        print(error)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1000)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads the limits of Linux")
def test_jobs_past_the_limit_of_the_process_are_refused_before_they_take_memory():
    done = subprocess.run([sys.executable, "-c", UNDER_A_LIMIT], capture_output=True, text=True)
    units, *refusals, megabytes = done.stdout.splitlines()
    assert "at most 10,000,000" in units
    assert ["this process can have" in line for line in refusals] == [True] * 5
    assert int(megabytes) < 200


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/jobs/one", {"jobs/one/memory.max": "max", "jobs/memory.max": "3000"}),
        ("0::/", {"memory.max": "3000"}),
        # A container sees its own group at the root, under the name that the host gave it.
        ("4:cpu,memory:/docker/abc", {"cpu,memory/memory.limit_in_bytes": "3000"}),
    ],
)
def test_a_containers_limit_is_found(line, files, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    (tmp_path / "cgroup").write_text(f"2:pids:/\n{line}\n")
    assert [*_group_limits(tmp_path / "cgroup", tmp_path)] == [3000]
