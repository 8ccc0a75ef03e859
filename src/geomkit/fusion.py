"""Weighted box fusion (Solovyev et al., 2021), of arrays and for the methods of `Detections`.

This checks the arguments, pools the sources and builds the fused rows. `_fusion` finds clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks, _fusion, _geometry
from geomkit._arrays import Array, Floats, Ints, ignoring_underflow, owners_of
from geomkit._core import Divisor, Groups
from geomkit._detections import fields, reshaping
from geomkit._detections.fields import Fields
from geomkit._fusion import Fused, FusionRule, Sources
from geomkit._geometry import BOXES, BY_TARGET, MASKS, POLYGONS, QUADS, DetectionsLike
from geomkit.options import FusionBoxWeights, OverlapMetric, OverlapOn, parse_option

__all__ = ["box_weighted_box_fusion"]

_WIDEST_WEIGHT_RATIO = 2.0**100


def box_weighted_box_fusion(
    predictions: ArrayLike,
    iou_threshold: float = 0.5,
    overlap_metric: OverlapMetric | str = OverlapMetric.IOU,
    num_models: int | None = None,
) -> Array:
    """Replace each cluster of overlapping boxes by its mean, weighted by score.

    By falling score, each row joins the cluster whose mean so far it overlaps most, or starts
    one. The method is from Solovyev et al., "Weighted Boxes Fusion" (2021).

    Args:
        predictions: `(N, 5)` rows of `(x1, y1, x2, y2, score)` in any unit, or `(N, 6)` with a
            class last. Only rows of one class interact.
        iou_threshold: From 0 to 1. A row joins a cluster only at an overlap above it.
        overlap_metric: IoU or IoS.
        num_models: How many models the rows came from. A cluster with fewer rows is scored as
            if the missing ones had score 0.

    Returns:
        One row for each cluster, with the same columns and its members' mean score, by falling
        score. The dtype is the input's, widened to float32 or float64 as needed.

    Raises:
        ValueError: For another shape, a value that is not finite, a negative score or size, a
            threshold out of range, or a `num_models` that is not a positive int.

    Examples:
        >>> box_weighted_box_fusion([[0, 0, 8, 4, 0.75], [2, 0, 8, 4, 0.25]]).tolist()
        [[0.5, 0.0, 8.0, 4.0, 0.5]]
    """
    rows = _checks.predictions(predictions, "predictions")
    xyxy, scores = BOXES.check(rows[:, :4], "predictions"), rows[:, 4]
    _check_rows(xyxy, scores, "predictions", "predictions")
    threshold = _geometry.threshold(iou_threshold)
    rule = FusionRule(threshold, _check_sources(len(rows), num_models, None, None))
    divisor, dtype = _geometry.divisor(overlap_metric), np.result_type(rows.dtype, np.float32)
    if not len(rows):
        return rows.astype(dtype)
    key = _geometry.class_key(rows[:, 5]) if rows.shape[1] == 6 else None
    fused = _fusion.fuse(_fusion.MeanBox(xyxy), scores, key, divisor, rule, dtype)
    result = rows[fused.groups.leaders].astype(dtype, copy=False)
    boxes = _fusion.mean_boxes(xyxy, fused.groups, fused.weights)
    result[:, :4] = _checks.narrowed(boxes, dtype, "predictions")
    result[:, 4] = fused.scores
    return result


class Request(NamedTuple):
    """The arguments of `Detections.with_fusion`, checked."""

    rows: Ints  # those whose source has a weight; `rule` covers only these
    rule: FusionRule
    class_agnostic: bool
    divisor: Divisor
    overlap_on: OverlapOn | None


def check_request(
    count: int,
    num_models: object,
    ids: object,
    source_weights: object,
    threshold: object,
    class_agnostic: object,
    overlap_metric: object,
    overlap_on: object,
    box_weights: object,
    can_seed: object,
) -> Request:
    """Check the arguments, for `count` rows."""
    sources = _check_sources(count, num_models, ids, source_weights)
    rows = np.arange(count, dtype=np.int64)
    if sources.ids is not None and sources.weights is not None:
        rows = sources.weights[sources.ids].nonzero()[0]
        sources = sources._replace(ids=sources.ids[rows])
    rule = FusionRule(
        _geometry.threshold(threshold, "threshold"),
        sources,
        parse_option(FusionBoxWeights, box_weights, "box_weights") is FusionBoxWeights.UNIFORM,
        None if can_seed is None else _one_a_row(can_seed, "can_seed", count, "b", "bool")[rows],
    )
    class_agnostic = _checks.flag(class_agnostic, "class_agnostic")
    measured = None if overlap_on is None else parse_option(OverlapOn, overlap_on, "overlap_on")
    return Request(rows, rule, class_agnostic, _geometry.divisor(overlap_metric), measured)


def cluster(detections: DetectionsLike, request: Request) -> Fused:
    """Return the clusters of `detections`, which has the request's `rows`, and one at least."""
    geometry = _geometry.most_precise(detections, request.overlap_on)
    _check_geometries(_geometry.present(detections))
    xyxy, scores = BOXES.read(detections, "detections"), fields.confidence(detections, "detections")
    _check_rows(xyxy, scores, "detections.xyxy", "detections.confidence")
    dtype, key = np.result_type(xyxy.dtype, scores.dtype, np.float32), None
    if not request.class_agnostic:
        classes = fields.classes(detections, "detections")
        key = _geometry.class_key(classes)
        if classes.dtype.kind in "iuf":  # as in supervision
            dtype = np.result_type(dtype, classes.dtype)
    blend = geometry.blend(geometry.read(detections, "detections"))
    return _fusion.fuse(blend, scores, key, request.divisor, request.rule, dtype)


def members(found: Fused, request: Request) -> list[list[int]]:
    """Return the rows of each cluster, as the caller numbered them."""
    rows, starts = found.groups
    return Groups(request.rows[rows], starts).tolist() if len(starts) else []


def fused_fields(detections: DetectionsLike, found: Fused) -> Fields:
    """Return a row for each cluster. A cluster of one keeps its shapes."""
    result = reshaping.one_row_a_group(
        detections, found.groups, found.groups.sizes > 1, lambda kind, *own: kind.fused(*own, found)
    )
    if QUADS.stored(detections) is not None:
        result["data"][QUADS.key] = np.asarray(result["data"][QUADS.key], np.float64)
    dtype = found.scores.dtype
    xyxy = _checks.narrowed(result["xyxy"].astype(np.float64), dtype, "detections.xyxy")
    return result | {"xyxy": xyxy.astype(dtype), "confidence": found.scores}


# Pooling the sources of `Detections.fuse`


def source_ids(sources: Sequence[DetectionsLike]) -> Ints:
    """Check the sources of `fuse`, and return that of each row."""
    if not sources:
        raise ValueError("`detections` is empty. Pass the `Detections` of one source or more.")
    for place, source in enumerate(sources):
        if isinstance(source, list | tuple):
            raise TypeError(f"`detections[{place}]` is a list. Unpack it: `fuse(*sources)`.")
        fields.check_detections(source, f"detections[{place}]")
    return owners_of([len(source.xyxy) for source in sources])


def pooled(sources: Sequence[DetectionsLike], request: Request) -> Fields:
    """Return the rows that `request` covers, with what all their sources carry."""
    places = np.bincount(np.asarray(request.rule.sources.ids)).nonzero()[0].tolist()
    if not places:
        return fields.select(_in_common(sources)[0], np.empty(0, np.int64))
    used = {f"detections[{place}]": sources[place] for place in places}
    for geometry in BY_TARGET.values():
        has_it = {geometry.stored(source) is not None: name for name, source in used.items()}
        if len(has_it) == 2:
            raise ValueError(
                f"`{has_it[True]}` has {geometry.key!r} but `{has_it[False]}` has not, so the "
                "fused rows would lose it. Give all sources one geometry first, with `to_geometry`."
            )
    if not request.class_agnostic:
        _checks.same_class_ids({name: fields.named_classes(own) for name, own in used.items()})
    shared = _in_common(list(used.values()))
    for key in shared[0].data:
        _make_alike([part.data for part in shared], key)
    return fields.concatenate(dict(zip(places, shared, strict=True)), "detections")


def _in_common(parts: Sequence[DetectionsLike]) -> list[DetectionsLike]:
    """Return the parts without the fields, columns and metadata that some of them lack."""
    absent = {name: None for name in fields.ARRAY_FIELDS for p in parts if getattr(p, name) is None}
    keys = [key for key in parts[0].data if all(key in part.data for part in parts)]
    metadata = {
        key: value
        for key, value in parts[0].metadata.items()
        if all(key in p.metadata and fields.equal(p.metadata[key], value, True) for p in parts)
    }
    return [
        fields.snapshot(part, **absent, data={k: part.data[k] for k in keys}, metadata=metadata)
        for part in parts
    ]


def _make_alike(datas: list[Fields], key: str) -> None:
    """Turn lists into arrays beside an array, and give corners the first source's layout."""
    if key == QUADS.key:
        layout = np.shape(datas[0][key])[1:]
        for data in datas:
            data[key] = QUADS.check(data[key], f"data[{key!r}]").reshape(-1, *layout)
    elif any(isinstance(data[key], np.ndarray) for data in datas):
        for data in datas:
            data[key] = fields.as_column(key, data[key])


# Checking


def _check_geometries(present: Sequence[object]) -> None:
    if POLYGONS in present:
        raise ValueError(
            "`detections` has polygons, which have no mean. Use `with_nms` or `with_nmm`, or fuse "
            "masks or rotated boxes from `to_geometry`."
        )
    if MASKS in present and QUADS in present:
        raise ValueError(
            "`detections` has both masks and rotated boxes, which would disagree once fused. "
            "Remove `mask` or `data['xyxyxyxy']` first."
        )


def _check_sources(count: int, num_models: object, ids: object, weights: object) -> Sources:
    """Check `num_models`, `sources` and `source_weights`, for `count` rows."""
    if weights is not None and ids is None:
        raise ValueError("`source_weights` needs `sources`. Say which source each row came from.")
    if num_models is None and ids is None:
        return Sources()
    is_int = isinstance(num_models, int | np.integer) and not isinstance(num_models, bool)
    if not is_int or not 0 < (total := int(num_models)) < 2**63:  # type: ignore[call-overload]
        raise ValueError(
            f"`num_models` is {num_models!r}. Pass the number of sources, as a positive int."
        )
    if ids is None:
        return Sources(total)
    numbers = _one_a_row(ids, "sources", count, "iu", "int")
    problem = f"is not a source. Pass ints from 0 to {total - 1}, or raise `num_models`."
    _checks.require((numbers >= 0) & (numbers < total), numbers, "sources", problem)
    by_source = None if weights is None else _source_weights(weights, total)
    return Sources(total, numbers.astype(np.int64), by_source)


@ignoring_underflow
def _source_weights(value: object, total: int) -> Floats | None:
    weights = _checks.numbers(value, "source_weights").astype(np.float64)
    if weights.shape != (total,):
        raise ValueError(
            f"`source_weights` has shape {weights.shape}. Pass one weight a source: ({total},)."
        )
    _checks.finite(weights, "source_weights")
    if not weights.any():
        raise ValueError("`source_weights` are all 0. Give at least one source a weight.")
    enough = (weights >= weights.max() / _WIDEST_WEIGHT_RATIO) & (weights > 0) | (weights == 0)
    problem = "is too small. Pass 0, or weights above it within a factor of 2**100 of each other."
    _checks.require(enough, weights, "source_weights", problem)
    return None if weights.min() == weights.max() else _fusion.at_most_one(weights)


def _one_a_row(value: object, name: str, count: int, kinds: str, noun: str) -> Array:
    values = _checks.array(value, name)
    if values.shape != (count,) or (count and values.dtype.kind not in kinds):
        raise ValueError(
            f"`{name}` has shape {values.shape} and dtype {values.dtype}. "
            f"Pass one {noun} a row: ({count},)."
        )
    return values if count else np.empty(0, dtype=bool)


def _check_rows(xyxy: Array, scores: Array, boxes_name: str, scores_name: str) -> None:
    """Raise a `ValueError` for the finite rows that cannot be averaged."""
    problem = "has x2 < x1 or y2 < y1. Put the top left corner first."
    ordered = (xyxy[:, 0] <= xyxy[:, 2]) & (xyxy[:, 1] <= xyxy[:, 3])
    _checks.require(ordered, xyxy, boxes_name, problem)
    problem = "has a negative score, but scores are weights here. Pass probabilities, not logits."
    _checks.require(scores >= 0, scores, scores_name, problem)
