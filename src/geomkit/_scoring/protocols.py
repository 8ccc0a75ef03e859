"""Each benchmark's rules: its thresholds, matching, sizes, caps and average."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf, nextafter
from typing import NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Floats
from geomkit._scoring.accumulate import RECALL_LEVELS, Peaks
from geomkit._scoring.match import Matcher, Overlaps

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
Caps = tuple[int, int, int | None]  # on the predictions for each image and class; None is no cap

SMALL, MEDIUM, COCO_LARGEST = 32.0**2, 96.0**2, 1e10
# The areas of all, small, medium and large objects, with both ends included.
Ranges = tuple[tuple[float, float], ...]
COCO_RANGES = ((0, COCO_LARGEST), (0, SMALL), (SMALL, MEDIUM), (MEDIUM, COCO_LARGEST))
DISJOINT_RANGES = ((0, inf), (0, nextafter(SMALL, 0)), (SMALL, nextafter(MEDIUM, 0)), (MEDIUM, inf))


class Protocol(NamedTuple):
    """How predictions are matched, and how a curve becomes one number."""

    name: str
    thresholds: Floats
    matcher: Callable[[Overlaps, Floats], Matcher]
    average: Callable[[Peaks], Floats]
    ranges: Ranges = ((0, inf),)
    caps: Caps | None = None
    has_crowds: bool = False  # if not, a crowd is a target to ignore like any other

    @property
    def cap(self) -> float:
        """How many predictions count for each image and class."""
        return (self.caps and self.caps[2]) or inf

    def adjusted(self, iou_thresholds: object, caps: object) -> Protocol:
        """Return these rules with the arguments of `evaluate` that are not None."""
        if caps is not None and self.caps is None:
            raise ValueError(
                f"`max_detection_thresholds` is {caps!r}, but the protocol {self.name!r} has no "
                "cap. Leave it out."
            )
        thresholds = self.thresholds if iou_thresholds is None else iou_thresholds
        return self._replace(
            thresholds=_checks.thresholds(thresholds),
            caps=self.caps if caps is None else _checks.caps(caps),
        )


def _mean_at(levels: Floats, peaks: Peaks) -> Floats:
    average: Floats = peaks.sampled(levels).mean(axis=2)
    return average


# The toolkit's own levels. The fourth is 0.30000000000000004, which a recall of 3 in 10 misses.
_ELEVEN_LEVELS = np.arange(0, 1.1, 0.1, dtype=np.float64)
_ROWS = (
    Protocol(
        "coco",
        COCO_THRESHOLDS,
        partial(Matcher.by_score, flagged=True),
        partial(_mean_at, RECALL_LEVELS),
        COCO_RANGES,
        caps=(1, 10, 100),
        has_crowds=True,
    ),
    Protocol("voc07", np.array([0.5]), Matcher.by_best_target, partial(_mean_at, _ELEVEN_LEVELS)),
    Protocol("voc12", np.array([0.5]), Matcher.by_best_target, Peaks.area),
)
PROTOCOLS = {protocol.name: protocol for protocol in _ROWS}


def left_out_by_coco(overlaps: Overlaps, caps: Caps) -> list[str]:
    """Return a warning for each reason that rows do not count."""
    messages = []
    if dropped := np.count_nonzero(overlaps.rank >= (caps[2] or inf)):
        messages.append(
            f"The cap of {caps[2]} for each image and class dropped {dropped:,} predictions. "
            f"Pass `max_detection_thresholds={(*caps[:2], None)}` to score them all."
        )
    if huge := np.count_nonzero(overlaps.targets.area > COCO_LARGEST):
        messages.append(
            f"{huge:,} targets have an area above {COCO_LARGEST:g}, which COCO's size ranges "
            "leave out. Rescale the coordinates to pixels."
        )
    return messages
