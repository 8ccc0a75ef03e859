"""One-to-one matching of two sets of detections."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, overload

from geomkit import _assignment, _checks, _core, _geometry, _reach
from geomkit._arrays import Floats, Ints, label_keys
from geomkit._core import Divisor, Similarity
from geomkit._detections import fields
from geomkit._geometry import BOXES, BY_TARGET, QUADS, DetectionsLike
from geomkit.options import MetricTarget, OverlapMetric, parse_option

__all__ = ["match_detections"]

_BOTH = "`detections_a` and `detections_b`"
_MEASURES: dict[str, Divisor | Similarity] = {
    "iou": Divisor.UNION,
    "ios": Divisor.SMALLER,
    "giou": Similarity.GIOU,
    "diou": Similarity.DIOU,
}


@overload
def match_detections(
    detections_a: DetectionsLike,
    detections_b: DetectionsLike,
    iou_threshold: float = ...,
    class_agnostic: bool = ...,
    *,
    metric_target: MetricTarget | str | None = ...,
    similarity: OverlapMetric | str = ...,
    assignment: Literal["greedy", "optimal"] = ...,
    return_similarity: Literal[False] = ...,
) -> tuple[Ints, Ints, Ints]: ...
@overload
def match_detections(
    detections_a: DetectionsLike,
    detections_b: DetectionsLike,
    iou_threshold: float = ...,
    class_agnostic: bool = ...,
    *,
    metric_target: MetricTarget | str | None = ...,
    similarity: OverlapMetric | str = ...,
    assignment: Literal["greedy", "optimal"] = ...,
    return_similarity: Literal[True],
) -> tuple[Ints, Ints, Ints, Floats]: ...
@overload
def match_detections(
    detections_a: DetectionsLike,
    detections_b: DetectionsLike,
    iou_threshold: float = ...,
    class_agnostic: bool = ...,
    *,
    metric_target: MetricTarget | str | None = ...,
    similarity: OverlapMetric | str = ...,
    assignment: Literal["greedy", "optimal"] = ...,
    return_similarity: bool,
) -> tuple[Ints, Ints, Ints] | tuple[Ints, Ints, Ints, Floats]: ...
def match_detections(
    detections_a: DetectionsLike,
    detections_b: DetectionsLike,
    iou_threshold: float = 0.5,
    class_agnostic: bool = False,
    *,
    metric_target: MetricTarget | str | None = None,
    similarity: OverlapMetric | str = "iou",
    assignment: Literal["greedy", "optimal"] = "greedy",
    return_similarity: bool = False,
) -> tuple[Ints, Ints, Ints] | tuple[Ints, Ints, Ints, Floats]:
    """Pair up two sets one to one, by default highest IoU first.

    Similarities that are equal in float32 tie; then the lower row of `detections_a` goes first,
    and after that the lower row of `detections_b`.

    Args:
        detections_a: N detections.
        detections_b: M detections, in the same coordinates.
        iou_threshold: The least `similarity` of a pair, in float32. For IoU and IoS it is from 0
            to 1, and a pair also needs more than 0. For GIoU and DIoU it is from -1 to 1.
        class_agnostic: Whether rows of different classes may pair up.
        metric_target: What to measure: `"boxes"`, `"obb"` (`data["xyxyxyxy"]`), `"masks"` or
            `"polygons"`. None measures corners if both sets have them, else polygons if both have
            those and neither has masks, else boxes.
        similarity: `"iou"` or `"ios"`. For boxes and oriented boxes also `"giou"` or `"diou"`,
            by which shapes need not touch.
        assignment: `"greedy"` takes the best pair that is left, until none is. `"optimal"` needs
            SciPy, and maximises the sum over the pairs of the similarity less its lowest possible
            value: 0, or -1 for GIoU and DIoU. Among equal sums, SciPy chooses.
        return_similarity: Whether to return each pair's similarity too.

    Returns:
        int64 arrays: `(K, 2)` pairs of rows by falling similarity, then the sorted unmatched rows
        of each set. With `return_similarity`, `(K,)` float64 values follow.

    Raises:
        ValueError: For a setting out of range, a needed field that is missing or not finite, a
            class name that has another id in the other set, or over 2**27 passing pairs.
        ImportError: For an optimal assignment without SciPy.

    Examples:
        >>> from geomkit import Detections
        >>> a = Detections.from_arrays([[0, 0, 4, 2], [9, 9, 12, 13]])
        >>> b = Detections.from_arrays([[9, 9, 12, 12], [6, 0, 10, 2]])
        >>> [part.tolist() for part in match_detections(a, b, class_agnostic=True)]
        [[[1, 0]], [0], [1]]
        >>> found = match_detections(a, b, -0.5, True, similarity="giou", return_similarity=True)
        >>> [part.tolist() for part in found]
        [[[1, 0], [0, 1]], [], [], [0.75, -0.2]]
    """
    measure = _measure(similarity)
    lowest = 0 if isinstance(measure, Divisor) else -1
    threshold = _checks.number(iou_threshold, "iou_threshold", lowest, 1)
    _checks.choice(assignment, "assignment", ("greedy", "optimal"))
    return_similarity = _checks.flag(return_similarity, "return_similarity")
    fields.check_detections(detections_a, "detections_a")
    fields.check_detections(detections_b, "detections_b")
    if metric_target is None:
        geometry = _geometry.default_geometry(map(_geometry.held, (detections_a, detections_b)))
    else:
        geometry = BY_TARGET[parse_option(MetricTarget, metric_target, "metric_target")]
    if lowest and geometry not in (BOXES, QUADS):
        raise ValueError(
            f"`similarity` is {similarity!r}, which {geometry.target.value} do not have. Pass "
            "'iou' or 'ios', or a `metric_target` of 'boxes' or 'obb'."
        )
    is_agnostic = _checks.flag(class_agnostic, "class_agnostic")
    key_a, key_b = (None, None) if is_agnostic else _class_keys(detections_a, detections_b)
    values_a = geometry.read(detections_a, "detections_a")
    values_b = geometry.read(detections_b, "detections_b")
    a, b = map(geometry.prepare, geometry.alike(values_a, values_b, _BOTH))

    floor = _geometry.float32_floor(threshold, signed=lowest < 0)
    find: Callable[..., _core.Pairs] = _reach.similar_pairs if lowest else _core.pairs
    i, j, values = find(a, b, measure, floor, key_a, key_b, setting="iou_threshold")
    if assignment == "optimal":
        chosen = _assignment.assign(i, j, values - lowest)
        i, j, values = i[chosen], j[chosen], values[chosen]
    matched = _core.match(i, j, values, len(values_a), len(values_b))
    return matched if return_similarity else matched[:3]


def _class_keys(a: DetectionsLike, b: DetectionsLike) -> list[Ints]:
    """Check the classes of both sets, and number them alike."""
    labels = fields.classes(a, "detections_a"), fields.classes(b, "detections_b")
    _checks.comparable(*labels, _BOTH)
    if names := fields.named_classes(a):
        _checks.same_class_ids({"detections_a": names, "detections_b": fields.named_classes(b)})
    return label_keys(*labels)


def _measure(similarity: object) -> Divisor | Similarity:
    """Check `similarity`, which like `overlap_metric` may be in either case."""
    name = similarity.value if isinstance(similarity, OverlapMetric) else similarity
    if not isinstance(name, str) or name.lower() not in _MEASURES:
        raise ValueError(f"`similarity` is {similarity!r}. Pass one of {tuple(_MEASURES)}.")
    return _MEASURES[name.lower()]
