"""What a workload is, and how its contenders are timed side by side."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import geomkit as gk
from tests import copies

OURS, ON_NUMPY, RELEASED = "geomkit", "geomkit on NumPy", "geomkit 0.1.0"
# Stands for whichever contender with a name that starts like one of these is the fastest.
FASTEST_PEER, PEERS = "the fastest peer", ("powerboxes", "lsnms", "cv2.dnn")

# Contenders take short turns, so that a slow spell of the machine hits them alike.
SECONDS_A_TURN, FEWEST_TURNS = 0.005, 3
RUN_ONCE_ABOVE_SECONDS = 5


@dataclass
class Workload:
    title: str
    build: Callable  # maps the sizes to one call for each contender, outside the timing
    sizes: tuple
    against: dict  # contender: the least ratio of its time to geomkit's, or None for no target
    on_numpy: float = 1 / 5  # the least ratio of version 0.1.0's time to the NumPy backend's
    seconds: float = 2.0  # for taking turns


WORKLOADS = []


def add(title, build, sizes, against, **more):
    WORKLOADS.append(Workload(title, build, sizes, against, **more))


def each(make, *, released=True):
    """Return `make(library)` for both backends and for the released version."""
    libraries = {OURS: gk, ON_NUMPY: copies.on_numpy()}
    libraries |= {RELEASED: copies.released()} if released else {}
    return {name: make(library) for name, library in libraries.items()}


def named(function, *arguments, released=True, **options):
    """Return the calls of one function of the top level."""
    return each(
        lambda library: partial(getattr(library, function), *arguments, **options),
        released=released,
    )


def best_times(calls, seconds):
    """Return each contender's best seconds a call, or None if it panics."""
    best, repeats = {}, {}
    for name, call in calls.items():
        began = time.perf_counter()
        try:
            call()
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # Rust's, from powerboxes
                raise
            best[name] = None
            continue
        best[name] = time.perf_counter() - began
        if best[name] < RUN_ONCE_ABOVE_SECONDS:
            repeats[name] = 1

    turns, deadline = 0, time.perf_counter() + seconds
    while seconds and (turns < FEWEST_TURNS or time.perf_counter() < deadline):
        turns += 1
        for name, number in repeats.items():
            # A slow contender must not leave the quick ones with few turns.
            if turns <= FEWEST_TURNS or best[name] < seconds / 20:
                best[name] = min(best[name], timeit.timeit(calls[name], number=number) / number)
                repeats[name] = max(int(SECONDS_A_TURN / best[name]), 1)
    return best


def measure(workload, quick):
    """Time the contenders that the workload compares."""
    calls = workload.build(*(min(size, 40) if quick else size for size in workload.sizes))
    peers = [name for name in calls if FASTEST_PEER in workload.against and name.startswith(PEERS)]
    wanted = {OURS, ON_NUMPY, RELEASED, *workload.against, *peers}
    calls = {name: call for name, call in calls.items() if name in wanted}
    seconds = best_times(calls, 0 if quick else workload.seconds)
    if peers:
        fastest = min((name for name in peers if seconds[name]), key=seconds.get)
        return seconds | {FASTEST_PEER: seconds[fastest]}, fastest
    return seconds, None
