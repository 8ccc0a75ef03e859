"""The choice of backend, threads, Ctrl-C and memory: what needs a process of its own."""

import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import geomkit as gk
from geomkit._core import threads
from tests.support import random_input, scenes
from tests.support.public_data import ROOT

native = pytest.mark.skipif(gk.backend() != "native", reason="needs the compiled core")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
PRELUDE = (
    "import os, sys, numpy as np, geomkit as gk; from tests.support import random_input, scenes\n"
)


def run(code, **environment):
    command = [sys.executable, "-c", PRELUDE + code]
    environment = os.environ | environment
    return subprocess.run(
        command, cwd=ROOT, env=environment, capture_output=True, text=True, timeout=200
    )


@pytest.fixture
def started(monkeypatch):
    """The threads that get started, with a limit of three."""
    seen, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda self: seen.append(self) or start(self))
    gk.set_num_threads(3)
    yield seen
    gk.set_num_threads(None)


def test_the_backend_is_the_one_asked_for():
    if asked := os.environ.get("GEOMKIT_BACKEND"):  # CI always sets it
        assert gk.backend() == asked
    code = "print(gk.backend(), 'geomkit._core.native' in sys.modules)"
    assert run(code).stdout == f"{gk.backend()} {gk.backend() == 'native'}\n"
    assert run(code, GEOMKIT_BACKEND="numpy").stdout == "numpy False\n"
    assert "ValueError: GEOMKIT_BACKEND is 'rust'" in run("", GEOMKIT_BACKEND="rust").stderr


@pytest.mark.parametrize("fault", ["missing", "damaged"])
def test_a_core_that_cannot_be_used(tmp_path, fault):
    folder = shutil.copytree(Path(gk.__file__).parent, tmp_path / "geomkit") / "_core/native"
    for library in [*folder.glob("*.so"), *folder.glob("*.pyd")]:
        if fault == "missing":
            library.unlink()
        else:
            library.write_text("no library")

    code = "print(gk.backend(), gk.box_iou([0, 0, 4, 2], [1, 0, 5, 2]))"
    fallback = run(code, PYTHONPATH=str(tmp_path), GEOMKIT_BACKEND="")
    assert fallback.stdout == "numpy 0.6\n"
    [warning] = [line for line in fallback.stderr.splitlines() if "Warning: " in line]
    assert "path/to/geomkit" in warning
    assert not run(code, PYTHONPATH=str(tmp_path), GEOMKIT_BACKEND="numpy").stderr
    error = run(code, PYTHONPATH=str(tmp_path), GEOMKIT_BACKEND="native").stderr.splitlines()[-1]
    assert error.startswith("ImportError") and "C compiler" in error and "path/to/geomkit" in error


@linux
@pytest.mark.parametrize(("setting", "count"), [("5", 5), ("3,2", 3), ("", 0), ("0", 0), ("x", 0)])
def test_the_default_number_of_threads(monkeypatch, setting, count):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert gk.get_num_threads() == (count or len(os.sched_getaffinity(0)))


@pytest.mark.skipif(sys.version_info < (3, 13), reason="PYTHON_CPU_COUNT came with Python 3.13")
def test_the_default_number_of_threads_heeds_python_cpu_count():
    command = [sys.executable, "-c", "import geomkit; print(geomkit.get_num_threads())"]
    settings = os.environ | {"PYTHON_CPU_COUNT": "37", "OMP_NUM_THREADS": ""}
    assert subprocess.check_output(command, env=settings).split() == [b"37"]


@pytest.mark.parametrize("bad", [0, -1, 1.5, "2", True])
def test_a_bad_number_of_threads(bad):
    with pytest.raises((ValueError, TypeError), match="`n` is"):
        gk.set_num_threads(bad)


@native
@pytest.mark.parametrize(
    "call",
    [
        lambda a: gk.oriented_box_iou_batch(a, a),
        lambda a: gk.oriented_box_iou_batch(a, a[::-1]),
        lambda a: gk.oriented_box_iou_aligned(*(q.repeat(len(a) // 4, 0) for q in (a, a + 1))),
        lambda a: np.array(gk.oriented_box_iou_pairs(a)),
    ],
)
def test_large_calls_use_threads_and_give_the_same_bits(started, call):
    quads = scenes.corners(scenes.crowd(1500))
    call(quads[:100])
    assert not started
    shared = call(quads)
    assert 1 <= len(started) <= 2 and not any(thread.is_alive() for thread in started)
    started.clear()
    gk.set_num_threads(1)
    assert call(quads).tobytes() == shared.tobytes() and not started


@native
def test_work_goes_on_when_no_thread_can_start(started, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    quads = scenes.corners(scenes.crowd(1000))
    expected = gk.oriented_box_iou_batch(quads, quads)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert (gk.oriented_box_iou_batch(quads, quads) == expected).all()


def test_an_error_on_another_thread_is_raised(started):
    failed = threading.Event()

    def work(start, stop):
        if threading.current_thread() in started:
            failed.set()
            raise MemoryError
        failed.wait(0.05)

    with pytest.raises(MemoryError):
        threads.in_parts(work, 200)


def suppression_of_a_pile():
    rows, quads = random_input.predictions(scenes.scores(3000)), scenes.corners(scenes.pile(3000))
    return lambda: gk.oriented_box_non_max_suppression(rows, quads, 0.99)


def aligned_pairs_that_are_apart():
    from geomkit._core.native import compiled  # around it, NumPy itself would give the GIL away

    boxes = gk._core.prepare(gk._core.Kind.BOXES, np.array([[0, 0, 1, 1], [2, 2, 3, 3]]))
    i, j = np.arange(2, dtype=np.int64).repeat(10**7).reshape(2, -1)
    out = np.empty(len(i))
    return lambda: compiled.aligned(boxes, i, boxes, j, gk._core.Divisor.UNION, out)


@native
@pytest.mark.parametrize("make", [suppression_of_a_pile, aligned_pairs_that_are_apart])
def test_a_long_call_lets_other_threads_run(make):
    """With a huge switch interval, the ticker runs only if the call gives the GIL away."""
    call = make()
    calling, ticks, interval = threading.Event(), [], sys.getswitchinterval()
    ticker = threading.Thread(target=lambda: calling.wait() and ticks.append(1))
    ticker.start()
    sys.setswitchinterval(60)
    try:
        calling.set()
        call()
        assert ticks
    finally:
        sys.setswitchinterval(interval)
        ticker.join()


@linux
def test_threads_work_after_a_fork():
    code = """
gk.set_num_threads(2)
quads = scenes.corners(scenes.crowd(900))
before = gk.oriented_box_iou_batch(quads, quads)
if not os.fork():
    os._exit(7 if (gk.oriented_box_iou_batch(quads, quads) == before).all() else 1)
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(code).stdout == "7\n"


@linux
def test_ctrl_c_ends_calls_that_would_take_hours():
    code = """
import signal
signal.signal(signal.SIGALRM, signal.default_int_handler)
quads = scenes.corners(scenes.pile(500_000))
rows = random_input.predictions(scenes.scores(len(quads)))
for call in (
    lambda: gk.oriented_box_non_max_suppression(rows, quads, 0.9999),
    lambda: gk.oriented_box_non_max_merge(rows, quads, 0.9999),
    lambda: gk.oriented_box_soft_non_max_suppression(rows, quads),
    lambda: gk.oriented_box_iou_pairs(quads, min_overlap=0.9999),
):
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.6)
        call()
    except KeyboardInterrupt:
        print("stopped")
"""
    assert run(code).stdout == "stopped\n" * 4


@linux
@native
def test_ctrl_c_ends_the_helping_threads_too():
    """The first part is quick, and each of the others would take many minutes."""
    code = """
import signal, threading
from geomkit import _core
signal.signal(signal.SIGALRM, signal.default_int_handler)
gk.set_num_threads(2)
shapes = gk.Polygons([scenes.blob(200), scenes.blob(1_000_000)])._prepared
rows = np.repeat([0, 1, 1, 1], 4096)
try:
    signal.setitimer(signal.ITIMER_REAL, 1)
    _core.aligned(shapes, rows, shapes, rows, _core.Divisor.UNION)
except KeyboardInterrupt:
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        thread.join(30)
    print(threading.active_count())
os._exit(sys.stdout.flush() or 0)
"""
    assert run(code).stdout == "1\n"


@linux
@native
def test_a_failed_allocation_is_a_memory_error():
    code = """
import resource
boxes = scenes.clusters(100_000)
quads, rows = scenes.corners(boxes), random_input.predictions(scenes.scores(len(boxes)))
gk.set_num_threads(1)
for call in (
    lambda: gk.oriented_box_non_max_suppression(rows, quads),
    lambda: gk.oriented_box_soft_non_max_suppression(rows, quads),
    lambda: gk.oriented_box_iou_pairs(quads, min_overlap=0.95)[2],
):
    expected = call()
    for failures in range(99):
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + failures * 10**6, -1))
        try:
            result = call()
            break
        except MemoryError:
            pass
        finally:
            resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    print(failures > 3 and (result == expected).all())
"""
    result = run(code, MALLOC_MMAP_THRESHOLD_="65536")
    assert result.stdout == "True\n" * 3, result.stderr


@linux
def test_cells_past_2_to_the_32_bytes():
    """Only the pages that hold an overlap are touched, so this needs little memory."""
    code = """
count = 24_000
quads = gk.xyxy_to_polygons(np.arange(count)[:, None] * [9, 0, 9, 0] + [0, 0, 4, 2])
matrix = gk.oriented_box_iou_batch(quads[[0] * (count - 2) + [-2, -1]] + [1, 0], quads)
print(matrix.nbytes > 2**32, matrix[-2:, -2:].tolist())
"""
    assert run(code, NUMPY_MADVISE_HUGEPAGE="0").stdout == "True [[0.6, 0.0], [0.0, 0.6]]\n"
