"""The NumPy backend: the plain statement of what every operation returns."""

from collections.abc import Callable
from typing import Any

from geomkit._core.reference.counts import compress, decode, decompress, encode, to_spans
from geomkit._core.reference.fill import fill_edges, fill_rings
from geomkit._core.reference.fuse import cluster
from geomkit._core.reference.greedy import assign, best_first, decay, group, suppress
from geomkit._core.reference.make_valid import prepare_polygons
from geomkit._core.reference.overlap import (
    aligned,
    laid_out,
    matrix,
    meeting,
    opencv_matrix,
    pairs,
    prepare,
)
from geomkit._core.reference.pixels import bounds, paint, scan
from geomkit._core.reference.rectangles import corners, enclose_points, enclose_quads
from geomkit._core.reference.similarity import similarity_aligned, similarity_matrix

__all__ = [
    "aligned",
    "assign",
    "best_first",
    "bounds",
    "cluster",
    "compress",
    "corners",
    "decay",
    "decode",
    "decompress",
    "enclose_points",
    "enclose_quads",
    "encode",
    "fill_edges",
    "fill_rings",
    "group",
    "laid_out",
    "matrix",
    "meeting",
    "opencv_matrix",
    "paint",
    "pairs",
    "prepare",
    "prepare_polygons",
    "scan",
    "similarity_aligned",
    "similarity_matrix",
    "suppress",
    "to_spans",
]


def _decline(*arguments: object) -> Any:
    """NumPy has no shortcuts: the full way is its only one."""
    return None


try_coordinates: Callable[..., Any] = _decline
try_matrix: Callable[..., Any] = _decline
try_suppress: Callable[..., Any] = _decline
