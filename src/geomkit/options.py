"""The enums that select a behaviour."""

from __future__ import annotations

import builtins
from enum import Enum
from typing import TypeVar

__all__ = [
    "AveragingMethod",
    "FusionBoxWeights",
    "MetricTarget",
    "OverlapFilter",
    "OverlapMetric",
    "OverlapOn",
    "Position",
]

_OptionT = TypeVar("_OptionT", bound="_Option")


class _Option(Enum):
    def __eq__(self, other: object) -> bool:
        """A member equals its namesake in supervision, so either library takes either."""
        if isinstance(other, Enum) and type(other).__name__ == type(self).__name__:
            return self._name_ == other._name_
        return NotImplemented

    __hash__ = Enum.__hash__  # of the name

    @classmethod
    def list(cls) -> builtins.list[str]:
        """Return the value of every member.

        Examples:
            >>> OverlapMetric.list()
            ['IOU', 'IOS']
        """
        return [member.value for member in cls]

    @classmethod
    def from_value(cls: type[_OptionT], value: _OptionT | str) -> _OptionT:
        """Return the member for a member, or for its name or value in any case.

        Raises:
            ValueError: If there is no such member.

        Examples:
            >>> OverlapMetric.from_value("ios")
            <OverlapMetric.IOS: 'IOS'>
        """
        return parse_option(cls, value, "value")

    @classmethod
    def _missing_(cls, value: object) -> _Option | None:
        if isinstance(value, Enum) and type(value).__name__ == cls.__name__:
            value = value.name  # supervision's enum of the same name
        if isinstance(value, str):
            for name, member in cls.__members__.items():
                if value.upper() in (name, member.value.upper()):
                    return member
        return None


def parse_option(kind: type[_OptionT], value: object, name: str) -> _OptionT:
    """Return the member of `kind` that the argument called `name` stands for."""
    if isinstance(value, kind):
        return value
    member = kind._missing_(value)
    if not isinstance(member, kind):
        raise ValueError(
            f"`{name}` is {value!r}. Pass a member of {kind.__name__} or one of {kind.list()}."
        )
    return member


class OverlapMetric(_Option):
    """What an intersection is divided by: the union (IOU) or the smaller area (IOS)."""

    IOU = "IOU"
    IOS = "IOS"


class OverlapFilter(_Option):
    """Names for the ways to treat duplicate detections, for use in a program's settings."""

    KEEP_ALL = "keep_all"
    NON_MAX_SUPPRESSION = "non_max_suppression"
    NON_MAX_MERGE = "non_max_merge"
    NONE = KEEP_ALL


class OverlapOn(_Option):
    """Whether `Detections` compares its masks, or its boxes (rotated ones if it has them)."""

    BOX = "box"
    MASK = "mask"


class FusionBoxWeights(_Option):
    """Whether a member's say in a fused shape follows its score, or is the same for all."""

    CONFIDENCE = "confidence"
    UNIFORM = "uniform"


class MetricTarget(_Option):
    """The geometry that matching and the metrics measure."""

    BOXES = "boxes"
    MASKS = "masks"
    ORIENTED_BOUNDING_BOXES = "obb"
    POLYGONS = "polygons"


class AveragingMethod(_Option):
    """How classes combine: equally (MACRO), by pooled counts (MICRO) or by target count."""

    MACRO = "macro"
    MICRO = "micro"
    WEIGHTED = "weighted"


class Position(_Option):
    """A point on a detection."""

    CENTER = "CENTER"
    CENTER_LEFT = "CENTER_LEFT"
    CENTER_RIGHT = "CENTER_RIGHT"
    TOP_CENTER = "TOP_CENTER"
    TOP_LEFT = "TOP_LEFT"
    TOP_RIGHT = "TOP_RIGHT"
    BOTTOM_LEFT = "BOTTOM_LEFT"
    BOTTOM_CENTER = "BOTTOM_CENTER"
    BOTTOM_RIGHT = "BOTTOM_RIGHT"
    CENTER_OF_MASS = "CENTER_OF_MASS"
