"""Run the workloads under pytest-benchmark. They report; none fails for being slow."""

import subprocess
import sys
import time
from functools import lru_cache

import pytest

from benchmarks.memory import JOBS
from benchmarks.workloads import WORKLOADS

BY_TITLE = {workload.title: workload for workload in WORKLOADS}
QUICK_SIZE = 40
# Contenders take turns, so that a slow spell of the machine hits them alike.
PASSES = 3
SECONDS_A_PASS = 0.3
RUN_ONCE_ABOVE_SECONDS = 5


@lru_cache(maxsize=1)
def contenders(title, quick):
    workload = BY_TITLE[title]
    return workload.build(*(min(size, QUICK_SIZE) if quick else size for size in workload.sizes))


def pytest_generate_tests(metafunc):
    if "contender" in metafunc.fixturenames:
        turns = range(1 if metafunc.config.getoption("quick") else PASSES)
        runs = [
            (w.title, turn, name)
            for w in WORKLOADS
            for turn in turns
            for name in ["geomkit", *w.against]
        ]
        metafunc.parametrize(("title", "turn", "contender"), runs)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_speed(benchmark, report, quick, title, turn, contender):
    best = report.seconds.get((title, contender), 0)
    if best > RUN_ONCE_ABOVE_SECONDS:
        pytest.skip("slow enough for one pass")
    call = contenders(title, quick)[contender]
    start = time.perf_counter()
    try:
        call()
    except BaseException as error:
        if type(error).__name__ != "PanicException":  # Rust's, from powerboxes
            raise
        report.panics.add((title, contender))
        pytest.xfail(f"{contender} panicked")
    first = time.perf_counter() - start
    benchmark.group = title
    benchmark.pedantic(call, rounds=1 if quick else max(int(SECONDS_A_PASS / first), 1))
    report.seconds[title, contender] = min(best or first, benchmark.stats["min"])


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
@pytest.mark.parametrize("title", JOBS)
def test_memory(report, quick, pytestconfig, title):
    size = QUICK_SIZE if quick else JOBS[title][1]
    command = [sys.executable, "-m", "benchmarks.memory", title, str(size)]
    report.megabytes[title] = float(subprocess.check_output(command, cwd=pytestconfig.rootpath))
