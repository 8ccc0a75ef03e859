"""Write COCO's JSON: an instances file, or a list of results."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from geomkit import _core
from geomkit._arrays import Bools, Floats, offsets_of
from geomkit._formats import geometries, saving
from geomkit._formats.coco import key_of_id
from geomkit._formats.geometries import Batch
from geomkit._formats.report import NO_AREA, NO_GEOMETRY, OUT_OF_RANGE, Tally, WriteReport
from geomkit._formats.table import LabelSet
from geomkit._masks import counts
from geomkit._polygons import one_ring, pack
from geomkit.options import MetricTarget

_NO_RINGS = msgspec.Raw(b"[]")


class _Annotation(msgspec.Struct, omit_defaults=True, gc=False):
    id: int
    image_id: msgspec.Raw
    category_id: int
    bbox: list[float]
    area: float
    iscrowd: int
    segmentation: msgspec.Raw
    ignore: int = 0


class _Result(msgspec.Struct, omit_defaults=True, gc=False):
    image_id: msgspec.Raw
    category_id: int
    score: float
    bbox: list[float] | None = None
    segmentation: msgspec.Raw | None = None


def write(table: LabelSet, path: Path, target: MetricTarget | None, overwrite: bool) -> WriteReport:
    """Write a set. The arguments are those of `write_coco`."""
    geometries.require_pixels(table, "COCO")
    is_scored, ids, tally = geometries.is_scored(table), _image_ids(table), Tally(table)
    saving.check_file(path, overwrite)
    rows: list[Any] = []
    id_texts = list(map(_in_ascii, ids))
    are_just_masks = True
    for batch, is_written in _fitted(table, target, tally):
        own, given_area, shape_area = batch.rows, table.area[batch.rows], batch.extents[:, 4]
        area = np.where(np.isnan(given_area), shape_area, given_area)
        is_just_mask = (batch.boxes == batch.extents[:, :4]).all(axis=1) & (area == shape_area)
        are_just_masks &= bool((batch.is_encoded & is_just_mask)[is_written].all())

        image_ids = map(id_texts.__getitem__, table.image[own].tolist())
        class_ids, boxes = table.class_id[own].tolist(), _xywh(batch.boxes).tolist()
        outlines = _segmentations(batch, table.iscrowd[own])
        made: Iterator[Any]
        if is_scored:
            scores = table.confidence[own].tolist()
            made = map(_Result, image_ids, class_ids, scores, boxes, outlines)
        else:
            numbers = (len(rows) + is_written.cumsum()).tolist()
            crowd, ignore = (
                flag[own].astype(int).tolist() for flag in (table.iscrowd, table.ignore)
            )
            outlines = [outline or _NO_RINGS for outline in outlines]
            columns = numbers, image_ids, class_ids, boxes, area.tolist(), crowd, outlines, ignore
            made = map(_Annotation, *columns)
        rows += compress(made, is_written.tolist())

    if is_scored and are_just_masks:
        # pycocotools sorts results by the area of their boxes, if they have any.
        for result in rows:
            result.bbox = None
    content = msgspec.json.encode(rows if is_scored else _instances(table, ids, rows))
    saving.save_file(path, content, overwrite)
    return tally.report([path.name], {})


def _fitted(
    table: LabelSet, target: MetricTarget | None, tally: Tally
) -> Iterator[tuple[Batch, Bools]]:
    """Yield the rows with a geometry that COCO can hold, and which of them to write."""
    if target is MetricTarget.MASKS:
        geometries.require_sizes(table, "masks", for_masks=True)
    is_outlined = target in (MetricTarget.MASKS, MetricTarget.POLYGONS)
    needs_outline = is_outlined and geometries.has_outlines(table)
    for before in geometries.in_batches(table):
        after = _without_holes(before if target is None else before.converted(target))
        iou = np.ones(len(before)) if after is before else before.iou(after.outlines._nested)
        unfit = {
            NO_GEOMETRY: ~(before.has_outline if needs_outline else before.has_geometry),
            NO_AREA: (after.boxes[:, 2:] < after.boxes[:, :2]).any(axis=1),
            OUT_OF_RANGE: geometries.is_out_of_range(after.boxes, after.extents[:, :4]),
        }
        yield after, tally.note(before.rows, iou, after.extents[:, :4], unfit)


def _without_holes(batch: Batch) -> Batch:
    """COCO's rings have no holes. Make those shapes masks or, without a canvas, one ring each."""
    rings = batch.rings
    has_holes = np.diff(rings.part_starts[rings.shape_starts]) > np.diff(rings.shape_starts)
    if (is_bridged := has_holes & ~batch.have_canvases).any():
        joined = pack.of_rings(*one_ring.join(pack.take(rings, is_bridged.nonzero()[0])))
        batch = replace(batch, rings=pack.overwrite(rings, is_bridged, joined))
    return batch.filled(is_filled) if (is_filled := has_holes & ~is_bridged).any() else batch


def _image_ids(table: LabelSet) -> list[int | str]:
    """Return the keys as whole numbers or text. Ids that were read as text are text again."""
    ids = [
        int(key) if isinstance(key, int | np.integer) and table.ranks is None else str(key)
        for key in table.keys
    ]
    fix = "Give each a whole number or a text of its own as its key."
    saving.require_distinct(list(map(key_of_id, ids)), table.keys, "images", fix)
    return ids


def _instances(table: LabelSet, ids: list[int | str], rows: list[Any]) -> dict[str, Any]:
    images = []
    names = table.file_names or [""] * len(ids)
    for image_id, name, (width, height) in zip(ids, names, table.sizes.tolist(), strict=True):
        known = {"file_name": name, "width": width, "height": height}
        images.append({"id": image_id} | {key: value for key, value in known.items() if value})
    categories = [{"id": class_id, "name": name} for class_id, name in table.classes.items()]
    # Some releases of pycocotools need "info" to load results.
    return {
        "info": {},
        "images": _in_ascii(images),
        "annotations": rows,
        "categories": _in_ascii(categories),
    }


def _in_ascii(value: object) -> msgspec.Raw:
    """Escape other characters, since pycocotools reads a file in its system's encoding."""
    return msgspec.Raw(json.dumps(value, separators=(",", ":")).encode())


def _xywh(xyxy: Floats) -> Floats:
    """Return boxes with short sides, where those lead to exactly the same far corner."""
    near, far = xyxy[:, :2], xyxy[:, 2:]
    sides = far - near
    for decimals in (12, 9, 6, 3):
        short = geometries.rounded(far - near, decimals)
        sides = np.where(near + short == far, short, sides)
    return np.hstack([near, sides])


def _segmentations(batch: Batch, is_crowd: Bools) -> list[msgspec.Raw | None]:
    """Return the JSON of each row's outline, which takes less memory than its numbers would."""
    values: list[Any] = [None] * len(batch)
    if (rows := (batch.has_outline & ~batch.is_encoded).nonzero()[0]).size:
        points, ring_starts, _, shape_starts = pack.take(batch.drawn, rows)
        # Under three points cover nothing, and pycocotools would take two for a box.
        is_ring, flat = np.diff(ring_starts) > 2, points.ravel().tolist()
        bounds = compress(pairwise((2 * ring_starts).tolist()), is_ring.tolist())
        rings = [flat[start:stop] for start, stop in bounds]
        firsts = offsets_of(is_ring).take(shape_starts).tolist()
        for row, (start, stop) in zip(rows.tolist(), pairwise(firsts), strict=True):
            values[row] = rings[start:stop]
    spans, offsets = batch.masks
    rows = batch.is_encoded.nonzero()[0]
    sizes = batch.sizes[rows]
    written: list[Any] = _core.encode(spans, offsets, sizes[:, 0] * sizes[:, 1])
    for place, (row, (width, height)) in enumerate(zip(rows.tolist(), sizes.tolist(), strict=True)):
        if is_crowd[row]:  # a list, as in COCO's own
            own = spans[offsets[place] : offsets[place + 1]]
            written[place] = counts.write_one(own, width * height, compressed=False)
        values[row] = {"size": [height, width], "counts": written[place]}
    return [msgspec.Raw(msgspec.json.encode(value)) if value else None for value in values]
