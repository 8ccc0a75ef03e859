"""Run a long call in parts, on threads if that pays, and collect the pairs that the parts find.

The threads live no longer than the call, so a fork is safe.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import starmap
from time import perf_counter

import numpy as np

from geomkit._core.shapes import Pairs

# Starting a thread takes about a tenth of this, so a thread is given no less work.
_SECONDS_A_THREAD = 0.001
# Enough to keep many threads evenly busy, and few enough that handing them out costs nothing.
_MOST_BLOCKS = 256
# 3 GiB of (i, j, overlap), and two or three times that while they are joined.
MAX_PAIRS = 2**27
# More pairs than this are only counted at first, so that a refusal takes 200 MB at most.
_HELD_UNCOUNTED = 2**23

Search = Callable[[], Sequence[Iterable[Pairs]]]
_helping = threading.local()


def default_limit() -> int:
    """Return `OMP_NUM_THREADS` if it starts with a positive number, else the usable cores."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if outermost.isdecimal() and int(outermost):
        return int(outermost)
    if hasattr(os, "process_cpu_count"):  # Python 3.13, where it heeds PYTHON_CPU_COUNT
        return os.process_cpu_count() or 1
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
        if isinstance(failure, NotImplementedError):  # a twin takes over, so none may still write
            for helper in helpers:
                helper.join()
        raise
    if failures:
        raise failures[0]


class TooManyPairsError(ValueError):
    """More pairs overlap than may be held."""


def collect(search: Search, most: int | None = None) -> Pairs:
    """Return all batches of all the parts that `search` returns, in their order.

    The parts may run on several threads, and `search` may be called twice.

    Raises:
        TooManyPairsError: For more than `most`, or by default `MAX_PAIRS`.
    """
    most = MAX_PAIRS if most is None else most
    batches = _hold(search(), _HELD_UNCOUNTED, most)
    if batches is None:
        batches = _hold(search(), most, most) or []
    if len(batches) == 1:
        return batches[0]
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    i, j, overlap = map(np.concatenate, zip(none, *batches, strict=True))
    return i, j, overlap


def _hold(parts: Sequence[Iterable[Pairs]], most_held: int, most: int) -> list[Pairs] | None:
    """Return the batches, or None if they hold more pairs than `most_held`."""
    held: list[list[Pairs]] = [[] for _ in parts]
    counts = [0] * len(parts)  # one for each part, so that no two threads add to one number

    def run(place: int) -> Iterator[None]:
        for batch in parts[place]:
            counts[place] += len(batch[0])
            if (total := sum(counts)) > most:
                raise TooManyPairsError(
                    f"More than {most:,} pairs overlap, which is the limit. Suppress duplicates "
                    "first, or pass fewer shapes a call."
                )
            if total <= most_held:
                held[place].append(batch)
            yield

    exhaust([run(place) for place in range(len(parts))])
    return [batch for part in held for batch in part] if sum(counts) <= most_held else None
