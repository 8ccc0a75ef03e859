"""Old names; see `_geometry`."""

# ruff: noqa
# mypy: ignore-errors
from geomkit import _geometry as _g
from geomkit._core import Kind
from geomkit._geometry import (
    IOU,
    UNION,
    box_candidates,
    class_key,
    classes,
    divisor,
    float32_floor,
    offset,
    threshold,
    vector,
)

BOXES, QUADS, Check = Kind.BOXES, Kind.QUADS, object
boxes, corners = _g.BOXES.check, _g.QUADS.check
polygons = lambda value, name: _g.POLYGONS.check(value, name)._prepared
oriented_candidates = lambda p, s, m: _g.candidates(_g.QUADS, p, s, "oriented_boxes", m)
mask_candidates = lambda p, s, m: _g.candidates(_g.MASKS, p, s, "masks", m)
polygon_candidates = lambda p, s, m: _g.candidates(_g.POLYGONS, p, s, "polygons", m)
