"""Weighted box fusion (Solovyev et al., 2019) of `Detections`.

This pools the sources, checks the arguments and builds the fused rows. The core finds the clusters.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _geometry
from geomkit._arrays import Array, Bools, Floats, Ints, ignoring_underflow, owners_of
from geomkit._core import Groups, clusters
from geomkit._core.clusters import FusionRule, Sources, at_most_one
from geomkit._detections import fields, merge
from geomkit._detections.equality import equal
from geomkit._detections.fields import Fields
from geomkit._geometry import (
    BOXES,
    BY_TARGET,
    QUADS,
    DetectionsLike,
    Geometry,
    most_precise,
    present,
)
from geomkit._geometry.kind import warn
from geomkit.config import CLASS_NAME_DATA_FIELD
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
    count, weighting = len(detections.xyxy), request.box_weights
    rule = FusionRule(
        _geometry.threshold(request.threshold, "threshold"),
        check_sources(count, request.num_models, request.sources, request.source_weights),
        parse_option(FusionBoxWeights, weighting, "box_weights") is FusionBoxWeights.UNIFORM,
        _can_seed(request.can_seed, count),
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
    geometry.check_against_xyxy(blend.shapes, detections)
    return clusters.fuse(blend, scores, key, divisor, rule, dtype)


def weighted_rows(count: int, request: Request) -> tuple[Ints | None, Request]:
    """Return the rows of the sources whose weight is not 0, or None for all; and their request."""
    if request.source_weights is None:
        return None, request
    _, ids, weights = check_sources(
        count, request.num_models, request.sources, request.source_weights
    )
    if ids is None or weights is None or weights.all():
        return None, request
    rows, can_seed = weights.take(ids).nonzero()[0], _can_seed(request.can_seed, count)
    return rows, request._replace(
        sources=ids[rows], can_seed=None if can_seed is None else can_seed[rows]
    )


def groups(fused: clusters.Fused | None, rows: Ints | None) -> list[list[int]]:
    """Return the members of each cluster, as numbered before `weighted_rows` picked `rows`."""
    if not fused or not len(fused.scores):
        return []
    members, starts = fused.groups
    return Groups(members if rows is None else rows.take(members), starts).tolist()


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
    places = np.bincount(np.asarray(request.sources)).nonzero()[0].tolist()
    if not places:
        return fields.select(_in_common(sources)[0], np.empty(0, np.int64))
    used = {place: sources[place] for place in places}
    _warn_of_other_geometries(used)
    if not _checks.flag(request.class_agnostic, "class_agnostic"):
        _warn_of_other_classes(used)
    shared = _in_common(list(used.values()))
    for key in shared[0].data:
        _make_alike([part.data for part in shared], key)
    return merge.concatenate(dict(zip(places, shared, strict=True)), "detections")


def _warn_of_other_geometries(sources: Mapping[int, DetectionsLike]) -> None:
    for geometry in BY_TARGET.values():
        has_it = {geometry.stored(source) is not None: place for place, source in sources.items()}
        if len(has_it) == 2:
            warn(
                f"`detections[{has_it[True]}]` has {geometry.key!r} but "
                f"`detections[{has_it[False]}]` has not, so the fused rows have none. Give every "
                "source the same geometry first, with `to_geometry`."
            )


def _warn_of_other_classes(sources: Mapping[int, DetectionsLike]) -> None:
    """Warn if two sources have a class id or a name in common, but mean different things by it."""
    named = {place: _named_classes(source) for place, source in sources.items()}
    for (first, a), (second, b) in combinations(named.items(), 2):
        for side in (0, 1):
            agreed = {pair[side] for pair in a & b}
            theirs = {pair[side]: pair for pair in b if pair[side] not in agreed}
            if clash := min((pair for pair in a if pair[side] in theirs), default=None, key=str):
                other = theirs[clash[side]]
                warn(
                    f"`detections[{first}]` calls class {clash[0]!r} {clash[1]!r}, but "
                    f"`detections[{second}]` calls class {other[0]!r} {other[1]!r}. Classes match "
                    "by id, so number them alike first, with `remap_classes`."
                )
                return


def _named_classes(source: DetectionsLike) -> set[tuple[Any, str]]:
    names, count = source.data.get(CLASS_NAME_DATA_FIELD), len(source.xyxy)
    if source.class_id is None or not isinstance(names, list | np.ndarray):
        return set()
    names = fields.per_row(names, count)
    pairs = zip(
        np.ravel(source.class_id).tolist(),
        names if isinstance(names, list) else names.ravel().tolist(),
        strict=False,
    )
    return {(number, name.casefold()) for number, name in pairs if isinstance(name, str)}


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
    if not weights.any():
        raise ValueError("`source_weights` are all 0. Give at least one source a weight.")
    enough = (weights >= weights.max() / _WIDEST_WEIGHT_RATIO) & (weights > 0) | (weights == 0)
    problem = "is too small. Pass 0, or weights above it within a factor of 2**100 of each other."
    _checks.require(enough, weights, "source_weights", problem)
    return None if weights.min() == weights.max() else at_most_one(weights)


def _can_seed(value: object, count: int) -> Bools | None:
    return None if value is None else _one_a_row(value, "can_seed", count, "b", "bool")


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
