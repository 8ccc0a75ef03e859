"""Read the results of Ultralytics, Roboflow Inference and Transformers as `Detections` fields.

Results are known by their attributes and keys, so none of those libraries is imported.
"""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from geomkit import _checks, _pixels
from geomkit._arrays import Array, Bools, Ints
from geomkit._detections.fields import Fields
from geomkit.compact import CompactMask
from geomkit.config import CLASS_NAME_DATA_FIELD, ORIENTED_BOX_COORDINATES

# The `tracker_id` that trackers give a row without a track.
_UNTRACKED = -1


# Ultralytics


def ultralytics(results: Any) -> Fields:
    """Return the fields of one image's `Results`."""
    name = "ultralytics_results"
    if not hasattr(results, "names") or not hasattr(results, "boxes"):
        raise TypeError(
            f"`{name}` is of type {type(results).__name__}. Pass the result of one image, as in "
            "`model(image)[0]`."
        )
    if (semantic := getattr(results, "semantic_mask", None)) is not None:
        labels = _checks.array(semantic.data, f"{name}.semantic_mask")
        # A model of one class marks it with 1. Ids that have no name mark what to ignore.
        labels = labels.astype(np.int64) - (len(results.names) == 1)
        ids = np.intersect1d(labels, list(results.names))
        return _named(_regions(labels == ids[:, None, None], ids), results.names, f"{name}.names")

    masks = None
    if getattr(results, "masks", None) is not None and len(results.masks):
        boxed = _checks.array(results.masks.data, f"{name}.masks") != 0
        masks = _without_letterbox(boxed, *results.orig_shape)
    rotated = getattr(results, "obb", None)
    rows = results.boxes if rotated is None else rotated
    if rows is None:
        return _nothing() if masks is None else _regions(masks, np.zeros(len(masks), np.int64))

    def column(key: str) -> Array:
        return _checks.array(getattr(rows, key), f"{name}.{key}").copy()

    found = {
        "xyxy": column("xyxy"),
        "mask": masks,
        "confidence": column("conf"),
        "class_id": _checks.whole(column("cls"), f"{name}.cls"),
        "tracker_id": None if rows.id is None else column("id").astype(np.int32),
        "data": {} if rotated is None else {ORIENTED_BOX_COORDINATES: column("xyxyxyxy")},
    }
    return _named(found, results.names, f"{name}.names")


def _without_letterbox(masks: Bools, height: int, width: int) -> Bools:
    """Return masks of a letterbox on their image: without the padding, and resized bilinearly."""
    if masks.shape[1:] == (height, width):
        return masks
    scale = min(masks.shape[1] / height, masks.shape[2] / width)
    rows, columns = max(round(height * scale), 1), max(round(width * scale), 1)
    top, left = (masks.shape[1] - rows) // 2, (masks.shape[2] - columns) // 2
    masks = masks[:, top : top + rows, left : left + columns]

    _checks.dense_masks(len(masks), height, width, "`ultralytics_results`")
    result = np.zeros((len(masks), height, width), bool)
    across, down = _sample_positions(columns, width), _sample_positions(rows, height)
    for mask, resized, (x1, y1, x2, y2) in zip(masks, result, _pixels.extents(masks), strict=True):
        # Only what lies within a pixel of the foreground can be set.
        xs = slice(*across.searchsorted([x1 - 1, x2]))
        ys = slice(*down.searchsorted([y1 - 1, y2]))
        left, top = max(x1 - 1, 0), max(y1 - 1, 0)
        window = mask[top : y2 + 1, left : x2 + 1].astype(np.float32)
        wide = _interpolated(window.T, across[xs] - left)
        resized[ys, xs] = _interpolated(wide.T, down[ys] - top) > 0.5
    return result


def _sample_positions(old: int, new: int) -> Array:
    """Return where the centres of `new` pixels lie among those of `old` ones."""
    return ((np.arange(new) + 0.5) * (old / new) - 0.5).clip(0, old - 1)


def _interpolated(rows: Array, positions: Array) -> Array:
    """Return the float32 rows at fractional `positions`, by linear interpolation."""
    before = positions.astype(np.intp)
    share = (positions - before).astype(np.float32)[:, None]
    after = rows.take(before + 1, axis=0, mode="clip")
    return np.asarray(rows.take(before, axis=0) * (1 - share) + after * share)


# Roboflow Inference


def inference(result: Any, compact_masks: bool) -> Fields:
    """Return the fields of one image's response, which is a dict or can give one."""
    if hasattr(result, "dict"):
        result = result.dict(exclude_none=True, by_alias=True)
    elif hasattr(result, "json"):
        result = result.json()
    if not isinstance(result, Mapping) or "predictions" not in result:
        raise TypeError(
            f"`roboflow_result` is a {type(result).__name__} without `predictions`. Pass the "
            "response for one image, as in `model.infer(image)[0]`."
        )
    compact_masks = _checks.flag(compact_masks, "compact_masks")
    try:
        is_semantic = isinstance(result["predictions"], Mapping)
        found = _inference_classes(result) if is_semantic else _inference_objects(result)
    except KeyError as error:
        raise ValueError(
            f"`roboflow_result` lacks {error}. Pass the whole response of a model that detects "
            "or segments."
        ) from None
    if found.get("mask") is not None:
        masks = found["mask"]
        found["mask"] = CompactMask._read(masks, "mask") if compact_masks else np.asarray(masks)
    return found


def _inference_objects(result: Mapping[str, Any]) -> Fields:
    if not (rows := result["predictions"]):
        return _nothing()

    def column(key: str) -> Array:
        return _checks.vector([row[key] for row in rows], key, len(rows)).astype(np.float64)

    x, y, width, height = map(column, ("x", "y", "width", "height"))
    found = {
        "xyxy": np.column_stack([x - width / 2, y - height / 2, x + width / 2, y + height / 2]),
        "confidence": column("confidence"),
        "class_id": _checks.whole(column("class_id"), "class_id"),
        "data": {CLASS_NAME_DATA_FIELD: np.array([row["class"] for row in rows], str)},
    }
    tracks = [row.get("tracker_id") for row in rows]
    if any(track is not None for track in tracks):
        tracks = [_UNTRACKED if track is None else track for track in tracks]
        found["tracker_id"] = np.array(tracks, np.int64)
    if any(row.get("rle") or row.get("rle_mask") or row.get("points") for row in rows):
        size = result["image"]["height"], result["image"]["width"]
        canvas = _checks.image_shape(size, "image")
        masks = [_inference_mask(row, place, canvas) for place, row in enumerate(rows)]
        found["mask"] = CompactMask.merge(masks)
    return found


def _inference_mask(row: Mapping[str, Any], place: int, canvas: tuple[int, int]) -> CompactMask:
    """Return a prediction's mask, which is blank if it has neither runs nor a polygon."""
    name = f"predictions[{place}]"
    if rle := row.get("rle") or row.get("rle_mask"):
        try:
            return CompactMask.from_coco_rle([rle], image_shape=canvas, resize=True).repack()
        except (TypeError, ValueError) as error:
            raise type(error)(f"In `{name}`, {error}") from None
    points = _checks.polygon([(point["x"], point["y"]) for point in row.get("points") or []], name)
    pixels = np.zeros(_checks.canvas(canvas[::-1]), np.uint8)
    _pixels.fill_polygon(pixels, np.rint(points), name)
    return CompactMask._read(pixels.view(bool)[None], name)


def _inference_classes(result: Mapping[str, Any]) -> Fields:
    """Return a row for each class of a semantic map but 0, the background."""
    maps = result["predictions"]
    labels = _decoded(b64decode(maps["segmentation_mask"]), "segmentation_mask")
    ids = np.setdiff1d(labels, [0])
    found = _regions(labels == ids[:, None, None], ids)
    found["xyxy"] = found["xyxy"].astype(np.float64)
    if maps.get("confidence_mask"):
        scores = _decoded(b64decode(maps["confidence_mask"]), "confidence_mask")
        found["confidence"] = np.array([scores[mask].mean() / 255 for mask in found["mask"]])
    given = maps.get("class_map") or {}
    return _named(found, {i: given.get(str(i), str(i)) for i in ids.tolist()}, "class_map")


# Transformers


def transformers(results: Any, id2label: Mapping[int, str] | None) -> Fields:
    """Return the fields of what an image processor's `post_process_*` gives for one image."""
    name = "transformers_results"
    try:
        if _checks.is_tensor(results) or isinstance(results, np.ndarray):
            labels = _checks.array(results, name)
            if labels.ndim != 2:
                raise ValueError(f"`{name}` has shape {labels.shape}. Pass one (H, W) class map.")
            ids = np.unique(labels)
            found = _regions(labels == ids[:, None, None], ids)
        elif not isinstance(results, Mapping):
            raise TypeError(
                f"`{name}` is of type {type(results).__name__}. Pass the result of one image, as "
                "in `processor.post_process_object_detection(...)[0]`."
            )
        elif "segments_info" in results:
            found = _transformers_segments(results)
        else:
            found = _transformers_objects(results)
    except KeyError as error:
        raise ValueError(
            f"`{name}` lacks {error}. Pass what one of the processor's `post_process_*` returns."
        ) from None
    if id2label is None or "data" in found:  # the rows have names already
        return found
    return _named(found, id2label, "id2label")


def _transformers_objects(results: Mapping[str, Any]) -> Fields:
    masks = None
    if "masks" in results:
        masks = _checks.array(results["masks"], "masks")
        masks = _checks.masks(masks[:, 0] if masks.ndim == 4 else masks, "masks").copy()
    has_boxes = "boxes" in results or masks is None
    found: Fields = {
        "xyxy": _checks.boxes(results["boxes"], "boxes").copy() if has_boxes else _bounds(masks),
        "mask": masks,
        "confidence": _checks.numbers(results["scores"], "scores").copy(),
        "class_id": None,
    }
    # Models that are prompted with text name their rows, and some give no ids.
    labels, texts = _checks.array(results["labels"], "labels"), results.get("text_labels")
    if labels.dtype.kind == "U" or (isinstance(results["labels"], list) and not len(labels)):
        texts = labels
    else:
        found["class_id"] = _checks.whole(labels, "labels")
    if texts is not None:
        found["data"] = {CLASS_NAME_DATA_FIELD: np.array(texts, str)}
    return found


def _transformers_segments(results: Mapping[str, Any]) -> Fields:
    segments = results["segments_info"]
    ids = np.array([segment["id"] for segment in segments], np.int64)
    if "png_string" in results:  # COCO's panoptic format
        labels = _decoded(results["png_string"], "png_string")
        classes = [segment["category_id"] for segment in segments]
        return _regions(labels == ids[:, None, None], classes)
    if results["segmentation"] is None:
        return _nothing()
    if isinstance(results["segmentation"], list):
        raise ValueError("`segmentation` holds runs. Leave out `return_coco_annotation`.")
    labels = _checks.array(results["segmentation"], "segmentation")
    masks = labels != 0 if labels.ndim == 3 else labels == ids[:, None, None]
    found = _regions(masks, [segment["label_id"] for segment in segments])
    return found | {"confidence": np.array([segment["score"] for segment in segments], float)}


# For all three


def _nothing() -> Fields:
    return {
        "xyxy": np.empty((0, 4), np.float32),
        "confidence": np.empty(0, np.float32),
        "class_id": np.empty(0, np.int64),
        "data": {CLASS_NAME_DATA_FIELD: np.empty(0, str)},
    }


def _regions(masks: Bools, classes: Array | Sequence[int]) -> Fields:
    """Return the fields of masks that come without boxes."""
    class_id = _checks.whole(np.asarray(classes), "class_id")
    return {"xyxy": _bounds(masks), "mask": masks, "class_id": class_id}


def _bounds(masks: Any) -> Ints:
    """Return the boxes of `mask_to_xyxy`, whose x2 and y2 are inside."""
    return np.maximum(_pixels.extents(masks) - [0, 0, 1, 1], 0)


def _named(found: Fields, names: Mapping[int, str], source: str) -> Fields:
    """Return the fields with the name of each row's class."""
    try:
        column = np.array([names[class_id] for class_id in found["class_id"].tolist()], str)
    except KeyError as error:
        raise ValueError(
            f"`{source}` has no name for the class {error}. Pass the model's own, with int keys."
        ) from None
    return found | {"data": found.get("data", {}) | {CLASS_NAME_DATA_FIELD: column}}


def _decoded(png: bytes, name: str) -> Array:
    """Return a PNG as `(H, W)` numbers. A colour stands for R + 256 G + 65,536 B."""
    import cv2  # slow to import

    pixels = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_UNCHANGED) if png else None
    if pixels is None:
        raise ValueError(f"`{name}` is not a PNG. Pass the model's result unchanged.")
    return pixels if pixels.ndim == 2 else pixels[..., :3] @ np.array([65_536, 256, 1])
