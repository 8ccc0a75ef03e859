"""Weighted box fusion (Solovyev et al., 2019) of `Detections`.

This pools the sources, checks the arguments and builds the fused rows. The core finds the clusters.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Floats, Ints, ignoring_underflow, owners_of
from geomkit._core import clusters
from geomkit._core.clusters import FusionRule, Sources, at_most_one
from geomkit._detections import fields, merge
from geomkit._detections.equality import equal
from geomkit._detections.fields import Fields
from geomkit._geometry import BOXES, QUADS, DetectionsLike, Geometry, most_precise, present
from geomkit.options import FusionBoxWeights, parse_option

_WIDEST_WEIGHT_RATIO = 2.0**100


class Request(NamedTuple):
    """The arguments of `Detections.with_fusion`, unchecked."""

    threshold: object
    class_agnostic: object
    overlap_metric: object
    overlap_on: object
    num_models: object
    sources: object
    box_weights: object
    source_weights: object
    can_seed: object


def cluster(detections: DetectionsLike, request: Request) -> clusters.Fused | None:
    """Check everything, and return the clusters; None if there are no rows."""
    count, weighting, can_seed = len(detections.xyxy), request.box_weights, request.can_seed
    rule = FusionRule(
        _geometry.threshold(request.threshold, "threshold"),
        check_sources(count, request.num_models, request.sources, request.source_weights),
        parse_option(FusionBoxWeights, weighting, "box_weights") is FusionBoxWeights.UNIFORM,
        None if can_seed is None else _one_a_row(can_seed, "can_seed", count, "b", "bool"),
    )
    class_agnostic = _checks.flag(request.class_agnostic, "class_agnostic")
    divisor = _geometry.divisor(request.overlap_metric)
    geometry = most_precise(detections, request.overlap_on)
    if not count:
        return None
    kinds = present(detections)
    for kind in reversed(kinds):
        kind.check_fusable(kinds)
    xyxy, scores = BOXES.read(detections, "detections"), fields.confidence(detections, "detections")
    check_rows(xyxy, scores, "detections.xyxy", "detections.confidence")
    dtype, key = np.result_type(xyxy.dtype, scores.dtype, np.float32), None
    if not class_agnostic:
        classes = fields.classes(detections, "detections")
        key = _geometry.class_key(classes)
        if classes.dtype.kind in "iuf":  # as in supervision
            dtype = np.result_type(dtype, classes.dtype)
    blend = geometry.blend(geometry.read(detections, "detections"))
    return clusters.fuse(blend, scores, key, divisor, rule, dtype)


def groups(fused: clusters.Fused | None) -> list[list[int]]:
    """Return the rows of each cluster."""
    return fused.groups.tolist() if fused and len(fused.scores) else []


@ignoring_underflow
def fused_fields(detections: DetectionsLike, fused: clusters.Fused, overlap_on: object) -> Fields:
    """Return the fields of one row for each cluster. A cluster of one keeps its shapes."""
    leaders, dtype = fused.groups.leaders, fused.scores.dtype
    result = fields.select(detections, leaders)
    result["confidence"], result["xyxy"] = fused.scores, result["xyxy"].astype(np.float64)
    if (corners := QUADS.stored(detections)) is not None:
        result["data"][QUADS.key] = np.asarray(corners, np.float64)[leaders]
    if (blended := fused.groups.sizes > 1).any():
        measured = most_precise(detections, overlap_on)

        def shapes_of(geometry: Geometry, shapes: Any) -> Any:
            return geometry.fused(shapes, fused, blended.nonzero()[0], geometry is measured)

        merge.replace_shapes(result, blended, detections, shapes_of)
    result["xyxy"] = _checks.narrowed(result["xyxy"], dtype, "detections.xyxy").astype(dtype)
    return result


def pooled(sources: Sequence[DetectionsLike]) -> tuple[Fields, Ints]:
    """Return all rows, with what every source that has rows carries; and the source of each."""
    if not sources:
        raise ValueError("`detections` is empty. Pass the `Detections` of one source or more.")
    for place, source in enumerate(sources):
        if isinstance(source, list | tuple):
            raise TypeError(f"`detections[{place}]` is a list. Unpack it: `fuse(*sources)`.")
        fields.check_detections(source, f"detections[{place}]")
    counts = [len(source.xyxy) for source in sources]
    places = [place for place, count in enumerate(counts) if count]
    shared = _in_common([sources[place] for place in places] or sources)
    if not places:
        return fields.select(shared[0], np.arange(0)), np.arange(0)
    for key in shared[0].data:
        _make_alike([part.data for part in shared], key)
    joined = merge.concatenate(dict(zip(places, shared, strict=True)), "detections")
    return joined, owners_of(counts)


def _in_common(parts: Sequence[DetectionsLike]) -> list[DetectionsLike]:
    """Return the parts without the fields, columns and metadata that some of them lack."""
    absent = {name: None for name in fields.ARRAY_FIELDS for p in parts if getattr(p, name) is None}
    keys = [key for key in parts[0].data if all(key in part.data for part in parts)]
    metadata = {
        key: value
        for key, value in parts[0].metadata.items()
        if all(key in p.metadata and equal(p.metadata[key], value, equal_nan=True) for p in parts)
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


def check_sources(count: int, num_models: object, ids: object, weights: object) -> Sources:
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
    enough = (weights > 0) & (weights >= weights.max() / _WIDEST_WEIGHT_RATIO)
    problem = "is too small. Pass weights above 0, within a factor of 2**100 of each other."
    _checks.require(enough, weights, "source_weights", problem)
    return None if weights.min() == weights.max() else at_most_one(weights)


def _one_a_row(value: object, name: str, count: int, kinds: str, noun: str) -> Array:
    values = _checks.array(value, name)
    if values.shape != (count,) or (count and values.dtype.kind not in kinds):
        raise ValueError(
            f"`{name}` has shape {values.shape} and dtype {values.dtype}. "
            f"Pass one {noun} a row: ({count},)."
        )
    return values if count else np.empty(0, dtype=bool)


def check_rows(xyxy: Array, scores: Array, boxes_name: str, scores_name: str) -> None:
    """Raise a `ValueError` for the finite rows that cannot be averaged."""
    problem = "has x2 < x1 or y2 < y1. Put the top left corner first."
    ordered = (xyxy[:, 0] <= xyxy[:, 2]) & (xyxy[:, 1] <= xyxy[:, 3])
    _checks.require(ordered, xyxy, boxes_name, problem)
    problem = "has a negative score, but scores are weights here. Pass probabilities, not logits."
    _checks.require(scores >= 0, scores, scores_name, problem)
