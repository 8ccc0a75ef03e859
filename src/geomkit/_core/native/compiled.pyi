from collections.abc import Callable
from typing import TypeAlias

from geomkit._arrays import Array, Bools, Floats, Ints
from geomkit._core.shapes import Divisor, Kind, Measure, Shapes

SOURCE_DIGEST: int

# Candidates, a threshold or sigma, and what completes the pairs of a batch that need windows.
Contest: TypeAlias = tuple[Shapes, Array, Ints | None, Divisor, float, _Complete]
_Complete: TypeAlias = Callable[[bytes, bytes, bytes], bytes]

class Search: ...

def extents(
    kind: Kind, values: Array, offsets: Ints | None, heights: Ints | None, /
) -> tuple[int, Floats]: ...
def search(a: Shapes, key_a: Ints | None, b: Shapes, key_b: Ints | None, /) -> Search: ...
def matrix(
    a: Shapes, b: Shapes, measure: Measure, out: Array, start: int, stop: int, /
) -> tuple[int]: ...
def aligned(a: Shapes, i: Ints, b: Shapes, j: Ints, measure: Measure, out: Floats, /) -> None: ...
def pairs(
    a: Shapes,
    b: Shapes,
    search: Search,
    divisor: Divisor | None,
    floor: float,
    start: int,
    stop: int,
    /,
) -> tuple[int, Ints, Ints, Floats]: ...
def suppress(
    shapes: Shapes,
    scores: Array,
    key: Ints | None,
    divisor: Divisor,
    floor: float,
    complete: _Complete,
    /,
) -> Bools: ...
def group(
    shapes: Shapes,
    scores: Array,
    key: Ints | None,
    divisor: Divisor,
    floor: float,
    complete: _Complete,
    /,
) -> tuple[int, Ints, Ints]: ...
def decay(
    shapes: Shapes,
    scores: Array,
    key: Ints | None,
    divisor: Divisor,
    sigma: float,
    complete: _Complete,
    /,
) -> Floats: ...
def fuse(
    contest: Contest,
    weights: Floats,
    sources: Ints | None,
    can_seed: Ints | None,
    frames: Floats | None,
    height: int,
    /,
) -> Ints | None: ...
def assign(i: Ints, j: Ints, count: int, /) -> Bools: ...
def match(
    i: Ints, j: Ints, values: Floats, count_a: int, count_b: int, /
) -> tuple[int, Ints, Ints, Ints, Floats]: ...
def best_first(scores: Array, key: Ints | None, /) -> Ints: ...
def enclose_quads(corners: Floats, /) -> Floats: ...
def enclose_points(points: Floats, offsets: Ints, /) -> Floats: ...
def corners(boxes: Floats, cos: Floats, sin: Floats, /) -> Floats: ...
def try_coordinates(value: object, row_shape: tuple[int, ...], /) -> bool: ...
def try_matrix(
    kind: Kind, a: object, b: object, measure: Measure, dtype: object, /
) -> Array | None: ...
def try_suppress(
    kind: Kind, predictions: object, values: object, threshold: object, divisor: Divisor, /
) -> Bools | None: ...
def decode(text: bytes, bounds: Ints, sizes: Ints, /) -> tuple[int, Ints, Ints] | None: ...
def encode(spans: Ints, offsets: Ints, sizes: Ints, /) -> list[str]: ...
def bounds(mask: Bools, /) -> Ints | None: ...
def scan(mask: Bools, left: int, top: int, height: int, /) -> tuple[int, Ints] | None: ...
def paint(mask: Bools, spans: Ints, left: int, top: int, height: int, /) -> None: ...
def fill(
    points: Floats, ring_starts: Ints, shape_starts: Ints, canvases: Ints, capacity: int, /
) -> tuple[int, Ints, Ints] | None: ...
def make_valid(
    points: Floats, ring_starts: Ints, part_starts: Ints, shape_starts: Ints, capacity: int, /
) -> tuple[int, Floats, Floats, Ints] | None: ...
def use_at_most(instruction_set: int, /) -> tuple[int]: ...
def pick_anchors(output: Array, class_count: int, threshold: float, /) -> Floats: ...
def draw_masks(
    planes: Array, weights: Floats, windows: Ints, across: Floats, down: Floats, capacity: int, /
) -> tuple[int, Ints, Ints] | None: ...
