"""Weighted box fusion of the fields of `Detections`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks, _inputs
from geomkit._arrays import Ints, ignoring_underflow, owners_of
from geomkit._detections import building, derived, fields, inputs
from geomkit._detections.equality import equal
from geomkit._detections.fields import DetectionsLike, Fields
from geomkit._detections.geometry import BOXES, CORNERS, MASKS, POLYGONS, Geometry, finest, present
from geomkit._fusion import clusters
from geomkit._fusion.blends import mean_boxes
from geomkit._fusion.rule import Rule, check_can_seed, check_rows, check_sources
from geomkit.options import FusionBoxWeights, parse_option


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
    rule = Rule(
        _inputs.threshold(request.threshold, "threshold"),
        check_sources(count, request.num_models, request.sources, request.source_weights),
        parse_option(FusionBoxWeights, weighting, "box_weights") is FusionBoxWeights.UNIFORM,
        check_can_seed(request.can_seed, count),
    )
    class_agnostic = _checks.flag(request.class_agnostic, "class_agnostic")
    divisor = _inputs.divisor(request.overlap_metric)
    geometry = finest(detections, request.overlap_on)
    if not count:
        return None
    _check_kinds(present(detections))
    xyxy, scores = BOXES.read(detections, "detections"), inputs.confidence(detections, "detections")
    check_rows(xyxy, scores, "detections.xyxy", "detections.confidence")
    dtype, key = np.result_type(xyxy.dtype, scores.dtype, np.float32), None
    if not class_agnostic:
        classes = inputs.classes(detections, "detections")
        key = _inputs.class_key(classes)
        if classes.dtype.kind in "iuf":  # as in supervision
            dtype = np.result_type(dtype, classes.dtype)
    assert geometry.blend
    blend = geometry.blend(geometry.read(detections, "detections"))
    return clusters.fuse(blend, scores, key, divisor, rule, dtype)


def groups(fused: clusters.Fused | None) -> list[list[int]]:
    """Return the rows of each cluster."""
    return fused.groups.tolist() if fused and len(fused.scores) else []


def _check_kinds(geometries: list[Geometry]) -> None:
    if POLYGONS in geometries:
        raise ValueError(
            "`detections` has polygons, which have no mean. Use `with_nms` or `with_nmm`, or fuse "
            "masks from `CompactMask.from_polygons` or rotated boxes from `min_area_rect`."
        )
    if MASKS in geometries and CORNERS in geometries:
        raise ValueError(
            "`detections` has both masks and rotated boxes, which would disagree once fused. "
            "Remove `mask` or `data['xyxyxyxy']` first."
        )


@ignoring_underflow
def fused_fields(detections: DetectionsLike, fused: clusters.Fused, overlap_on: object) -> Fields:
    """Return the fields of one row for each cluster. A cluster of one keeps its shapes."""
    leaders, dtype = fused.groups.leaders, fused.scores.dtype
    result = fields.select(detections, leaders)
    result["confidence"], result["xyxy"] = fused.scores, result["xyxy"].astype(np.float64)
    if (corners := CORNERS.stored(detections)) is not None:
        result["data"][CORNERS.key] = np.asarray(corners, np.float64)[leaders]
    if (blended := fused.groups.sizes > 1).any():
        some = fused.groups.take(blended.nonzero()[0])
        measured = finest(detections, overlap_on)

        def shapes_of(geometry: Geometry, values: Any) -> Any:
            if geometry is BOXES:
                return mean_boxes(values, some, fused.weights)
            if geometry is measured:
                return geometry.unpack(fused.blend.take(fused.states[blended]), values)
            return geometry.merge(values, some)

        derived.replace_shapes(result, blended, detections, shapes_of)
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
    joined = fields.concatenate(dict(zip(places, shared, strict=True)), "detections")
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
    if key == CORNERS.key:
        layout = np.shape(datas[0][key])[1:]
        for data in datas:
            data[key] = _inputs.corners(data[key], f"data[{key!r}]").reshape(-1, *layout)
    elif any(isinstance(data[key], np.ndarray) for data in datas):
        for data in datas:
            data[key] = building.column(key, data[key])
