"""Share long calls among threads that live no longer than the call, and so survive a fork."""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import starmap
from time import perf_counter

# Starting a thread takes about a tenth of this, so a thread is given no less work.
_SECONDS_A_THREAD = 0.001
# Enough to keep many threads evenly busy, and few enough that handing them out costs nothing.
_MOST_BLOCKS = 256
_helping = threading.local()


def default_limit() -> int:
    """Return `OMP_NUM_THREADS` if it starts with a positive number, else the usable cores."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        return int(outermost)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


chosen_limit: int | None = None


def limit() -> int:
    """Return the most threads that one call may use, its own included."""
    return chosen_limit or default_limit()


def blocks(rows: int, wanted: int) -> list[tuple[int, int]]:
    """Cut rows into at most `wanted` even `(start, stop)`; into one if threads are off."""
    count = min(wanted, rows, _MOST_BLOCKS)
    if count < 2 or limit() == 1:
        return [(0, rows)]
    return [(rows * k // count, rows * (k + 1) // count) for k in range(count)]


def stop_if_abandoned() -> None:
    """Raise on a helping thread whose call has failed. Long loops in C call this now and then."""
    if getattr(_helping, "failures", None):
        raise InterruptedError


def call_each(work: Callable[[int, int], None], parts: Sequence[tuple[int, int]]) -> None:
    """Call `work(start, stop)` for each part, as `exhaust` runs jobs."""
    exhaust([starmap(work, [part]) for part in parts])


def exhaust(jobs: Sequence[Iterable[object]]) -> None:
    """Run each job to its end. Threads join in once the pace so far says that they will pay.

    An error or Ctrl-C ends every job soon, and is raised without waiting for that.
    """
    if len(jobs) == 1:
        deque(jobs[0], maxlen=0)
        return
    waiting, failures = deque(jobs), list[BaseException]()

    def run_next() -> bool:
        try:
            job = waiting.popleft()
        except IndexError:
            return False
        return not any(failures for _ in job)

    def help_out() -> None:
        _helping.failures = failures
        try:
            while run_next():
                pass
        except BaseException as failure:
            failures.append(failure)

    helpers: list[threading.Thread] = []
    most, began = limit(), perf_counter()
    try:
        while run_next() and waiting:
            seconds_left = (perf_counter() - began) * len(waiting) / (len(jobs) - len(waiting))
            worthwhile = min(most, len(waiting), int(seconds_left / _SECONDS_A_THREAD))
            for _ in range(worthwhile - 1 - len(helpers)):
                with suppress(RuntimeError):  # the system has no more, or Python is exiting
                    helper = threading.Thread(target=help_out, name="geomkit")
                    helper.start()
                    helpers.append(helper)
        for helper in helpers:
            helper.join()
    except BaseException as failure:
        failures.append(failure)
        raise
    if failures:
        raise failures[0]
