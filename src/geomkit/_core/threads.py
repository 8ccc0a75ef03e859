"""Run a long call in parts, on threads if that pays, and collect the pairs that the parts find.

The threads live no longer than the call, so a fork is safe.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import chain, pairwise
from time import perf_counter
from typing import TypeVar

import numpy as np

from geomkit._core.shapes import Pairs

# Starting a thread takes about a tenth of this, so a thread is given no less work.
_SECONDS_A_THREAD = 0.001
# One row in this many is done first, to see how long the others will take.
_SAMPLE = 64
# Enough to keep the threads evenly busy.
_PARTS_A_THREAD = 8
# 3 GiB of (i, j, overlap), and two or three times that while they are joined.
MAX_PAIRS = 2**27
# More pairs than this are only counted at first, so that a refusal takes 200 MB at most.
_HELD_UNCOUNTED = 2**23

_T = TypeVar("_T")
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


def stop_if_abandoned() -> None:
    """Raise on a helping thread whose call has failed. Long loops in C call this now and then."""
    if hasattr(_helping, "abandoned") and _helping.abandoned.is_set():
        raise InterruptedError


def in_parts(work: Callable[[int, int], _T], rows: int) -> list[_T]:
    """Return `work(start, stop)` for ranges that cover the rows, in their order."""
    if rows < _SAMPLE or (most := limit()) == 1:
        return [work(0, rows)]
    began, done = perf_counter(), rows // _SAMPLE
    sample = work(0, done)
    threads = min(most, int((perf_counter() - began) * _SAMPLE / _SECONDS_A_THREAD))
    if threads < 2:
        return [sample, work(done, rows)]
    cuts = [*range(done, rows, 1 + rows // (threads * _PARTS_A_THREAD)), rows]
    return [sample, *_on_threads(work, list(pairwise(cuts)), threads)]


def _on_threads(
    work: Callable[[int, int], _T], parts: list[tuple[int, int]], threads: int
) -> list[_T]:
    """This thread takes parts too, so that it hears Ctrl-C, and needs no other to start."""
    from concurrent.futures import ThreadPoolExecutor  # it would add a third to the time of import

    waiting, results, abandoned = iter(parts), {}, threading.Event()

    def take_parts() -> None:
        for part in waiting:
            stop_if_abandoned()
            results[part] = work(*part)

    def help_out() -> None:
        _helping.abandoned = abandoned
        take_parts()

    with ThreadPoolExecutor(threads - 1, "geomkit") as pool:
        try:
            helpers = []
            for _ in range(threads - 1):
                with suppress(RuntimeError):  # the system has no more threads, or Python is exiting
                    helpers.append(pool.submit(help_out))
            take_parts()
            for helper in helpers:
                helper.result()
        finally:
            abandoned.set()
    return [results[part] for part in parts]


class TooManyPairsError(ValueError):
    """More pairs overlap than may be held."""


def collect(
    search: Callable[[int, int], Iterable[Pairs]], rows: int, most: int | None, setting: str
) -> Pairs:
    """Return all the batches that `search(start, stop)` yields for the rows, in their order.

    Raises:
        TooManyPairsError: For more than `most`, or by default `MAX_PAIRS`. It advises raising the
            argument called `setting`, if there is one.
    """
    most, room, found = MAX_PAIRS if most is None else most, _HELD_UNCOUNTED, 0
    counting = threading.Lock()

    def hold(start: int, stop: int) -> list[Pairs]:
        nonlocal found
        held = []
        for batch in search(start, stop):
            with counting:
                found += len(batch[0])
            if found > most:
                raise TooManyPairsError(
                    f"More than {most:,} pairs overlap, which is the limit. Suppress duplicates "
                    "first, or pass fewer shapes a call."
                    + f" Or raise `{setting}`."
                    * bool(setting)
                )
            if found <= room:
                held.append(batch)
        return held

    parts = in_parts(hold, rows)
    if found > room:
        room, found, parts = most, 0, []
        parts = in_parts(hold, rows)
    none = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    i, j, overlap = map(np.concatenate, zip(none, *chain(*parts), strict=True))
    return i, j, overlap
