"""A group is one piece of work, and has one benchmark for each contender.

    @against("supervision")
    def test_box_iou(group):
        boxes = scenes.envelopes(scenes.scatter(group.size(1000)))
        group.time("Box IoU, 1,000 a side", {
            "geomkit": partial(gk.box_iou_batch, boxes, boxes),
            "supervision": partial(sv.box_iou_batch, boxes, boxes),
        })

A name such as "geomkit-tenth" is geomkit on other terms; any other name is a peer. Use only
geomkit's public names, so that a release can run the same benchmarks.
"""

import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

from benchmarks import memory

OURS, TENTH = "geomkit", "geomkit-tenth"
SMALL_SIZE = 40

# pytest-benchmark would call a long job seven times or more. Those get rounds for about this long.
LONG_CALL_SECONDS, SECONDS_OF_ROUNDS, MOST_ROUNDS = 0.05, 4, 8


def against(*others, slow=()):
    """Run a test for geomkit and for each other contender. Those in `slow` take minutes."""
    marked = [pytest.param(name, marks=pytest.mark.slow) for name in slow]
    return pytest.mark.parametrize("contender", [OURS, *others, *marked])


@dataclass
class Call:
    """A contender whose result needs converting, or is less exact. Only `run` is timed."""

    run: Callable
    answer: Callable | None = None  # turns the result into what is compared
    tolerance: float = 1e-6  # the largest absolute difference from geomkit's answer


def difference(ours, theirs):
    """Return the largest absolute difference of two arrays, numbers, texts or lists of those."""
    if isinstance(ours, str | bytes):
        return 0.0 if ours == theirs else math.inf
    if isinstance(ours, list | tuple):
        return float(np.max([0, *(difference(*pair) for pair in zip(ours, theirs, strict=True))]))
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return float(np.abs(ours - theirs).max(initial=0)) if ours.shape == theirs.shape else math.inf


_our_answer = {}  # of the latest group, so that a long job is not run again for each peer


@dataclass
class Group:
    benchmark: Callable
    contender: str
    subject: str
    is_small: bool

    def size(self, count):
        """Return `count`, or less with `--small`."""
        return min(count, SMALL_SIZE) if self.is_small else count

    def time(self, title, calls, *, answer=lambda result: result, peak_memory=False):
        """Check this test's contender against geomkit, and then time it.

        Args:
            title: Names the group, in pytest's table and in the manual's.
            calls: For each contender, a function of no arguments or a `Call`.
            answer: Turns a result into what is compared, where its `Call` does not.
            peak_memory: Also run the call in a fresh process, to which it is pickled.
        """
        ours, call = (
            calls[name] if isinstance(calls[name], Call) else Call(calls[name])
            for name in (OURS, self.contender)
        )
        facts = {"subject": self.subject, "contender": self.contender}

        began = time.perf_counter()
        result = call.run()
        seconds = time.perf_counter() - began
        if self.contender == OURS:
            _our_answer.clear()
            _our_answer[title] = (ours.answer or answer)(result)
        elif not self.contender.startswith(OURS):
            if title not in _our_answer:
                _our_answer[title] = (ours.answer or answer)(ours.run())
            facts["error"] = difference(_our_answer[title], (call.answer or answer)(result))
            assert facts["error"] <= call.tolerance, f"{self.contender} disagrees with geomkit"
        del result

        if peak_memory and sys.platform == "linux":
            facts["peak_megabytes"] = memory.peak_megabytes(call.run)
        self.benchmark.group = title
        self.benchmark.extra_info.update(facts)
        if self.is_small:
            self.benchmark.pedantic(call.run)
        elif seconds > LONG_CALL_SECONDS:
            rounds = min(math.ceil(SECONDS_OF_ROUNDS / seconds), MOST_ROUNDS)
            self.benchmark.pedantic(call.run, rounds=1 if rounds == 1 else max(rounds, 3))
        else:
            self.benchmark(call.run)

    def time_growth(self, title, make, count, *, peak_memory=False):
        """Time `make(count)()`, or under `@against(TENTH)` the same on a tenth of the input."""
        is_whole = self.contender == OURS
        call = make(self.size(count if is_whole else count // 10))
        self.time(title, {OURS: call, TENTH: call}, peak_memory=peak_memory and is_whole)
