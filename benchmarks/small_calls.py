"""Calls that supervision also has, at sizes where the fixed cost of a call is most of its time.

`CALLS[title](library, count)` gives a function of no arguments, for `geomkit` or `supervision`.
"""

from functools import partial
from importlib import import_module

import numpy as np
import supervision as sv

import geomkit as gk
from benchmarks.harness import OURS, add
from tests import scenes

SIZE = (1280, 720)


def arrays(count, dtype, oriented=False):
    """The arguments of `Detections`, as a detector of three classes gives them."""
    angled = scenes.clusters(count + 10)[:count]  # they come in whole clusters
    data = {"class_name": np.array(["car", "van", "bus"])[np.arange(count) % 3]}
    if oriented:
        data["xyxyxyxy"] = scenes.corners(angled).astype(dtype)
    return {
        "xyxy": scenes.envelopes(angled).astype(dtype),
        "confidence": scenes.scores(count).astype(np.float32),
        "class_id": np.arange(count) % 3,
        "data": data,
    }


def function(name, *settings, oriented=False):
    def make(library, count, dtype):
        fields = arrays(count, dtype, oriented)
        shapes = fields["data"]["xyxyxyxy"] if oriented else fields["xyxy"]
        if not hasattr(library, name):  # supervision keeps one of them off its top level
            library = import_module("supervision.detection.shapes.boxes")
        return partial(getattr(library, name), shapes, *settings)

    return make


def method(use, oriented=False):
    def make(library, count, dtype):
        return partial(use, library, library.Detections(**arrays(count, dtype, oriented)))

    return make


def anchors(name, oriented=False):
    return method(lambda lib, found: found.get_anchors_coordinates(lib.Position[name]), oriented)


def comparison(library, count, dtype):
    first, second = (library.Detections(**arrays(count, dtype)) for _ in range(2))
    return lambda: first == second


BY_DTYPE = {
    "xywh_to_xyxy": function("xywh_to_xyxy"),
    "xyxy_to_xywh": function("xyxy_to_xywh"),
    "xcycwh_to_xyxy": function("xcycwh_to_xyxy"),
    "xyxy_to_xcycarh": function("xyxy_to_xcycarh"),
    "xyxy_to_polygons": function("xyxy_to_polygons"),
    "xyxyxyxy_to_xyxy": function("xyxyxyxy_to_xyxy", oriented=True),
    "clip_boxes": function("clip_boxes", SIZE),
    "pad_boxes": function("pad_boxes", 4),
    "scale_boxes": function("scale_boxes", 1.5),
    "denormalize_boxes": function("denormalize_boxes", SIZE),
    "move_boxes": function("move_boxes", np.array([30, 5])),
    "move_oriented_boxes": function("move_oriented_boxes", np.array([30, 5]), oriented=True),
    "Detections": lambda lib, count, dtype: partial(lib.Detections, **arrays(count, dtype)),
    "area": method(lambda _, found: found.area),
    "oriented area": method(lambda _, found: found.area, oriented=True),
    "box_area": method(lambda _, found: found.box_area),
    "box_aspect_ratio": method(lambda _, found: found.box_aspect_ratio),
    "centre anchors": anchors("CENTER"),
    "corner anchors": anchors("TOP_LEFT"),
    "oriented anchors": anchors("BOTTOM_CENTER", oriented=True),
}
IN_FLOAT32 = {
    "empty": lambda library, count, dtype: library.Detections.empty,
    "is_empty": method(lambda _, found: found.is_empty()),
    "iterating": method(lambda _, found: list(found)),
    "comparing": comparison,
    "one row": method(lambda _, found: found[3]),
    "a slice": method(lambda _, found: found[1:]),
    "rows by bools": method(lambda _, found: found[found.confidence > 0.5]),
    "rows by numbers": method(lambda _, found: found[found.class_id]),
    "reading a column": method(lambda _, found: found["class_name"]),
    "setting a column": method(lambda _, found: found.__setitem__("score", found.confidence)),
    "merge": method(lambda library, found: library.Detections.merge([found, found, found])),
    "remap_classes": method(lambda _, found: found.remap_classes(["bus", "car"], {"van": "car"})),
    "complement": method(lambda _, found: found.complement((160, 120))),
    "with_nms": method(lambda _, found: found.with_nms()),
    "with_nmm": method(lambda _, found: found.with_nmm()),
    "with_soft_nms": method(lambda _, found: found.with_soft_nms()),
    "match_detections": method(lambda library, found: library.match_detections(found, found)),
}

CALLS = {
    **{
        f"{title}, {dtype}": partial(make, dtype=dtype)
        for title, make in BY_DTYPE.items()
        for dtype in ("float32", "float64", "int64")
    },
    **{title: partial(make, dtype="float32") for title, make in IN_FLOAT32.items()},
}


def beside_supervision(make, count):
    return {OURS: make(gk, count), "supervision": make(sv, count)}


for title, make in CALLS.items():
    for count in (5, 100):
        build = partial(beside_supervision, make)
        add(f"Small: {title}, {count} rows", build, (count,), {"supervision": 1}, seconds=0.2)
