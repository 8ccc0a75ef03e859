"""Turn what users pass into valid arrays and numbers, or say what is wrong.

Arrays come back with their own dtype and without a copy, so callers must not write to them.
"""

# mypy: implicit-reexport
# ruff: noqa: F401
from geomkit._checks.containers import (
    array,
    is_tensor,
    numbers,
    rows,
    sequence,
    unmasked,
    unwrapped,
)
from geomkit._checks.geometry import (
    angled_boxes,
    box,
    boxes,
    corners,
    mask,
    masks,
    polygon,
    polygons,
    predictions,
    same_canvas,
    segment,
)
from geomkit._checks.settings import (
    MAX_CELLS,
    MAX_SIDE,
    MAX_STACK_PIXELS,
    canvas,
    caps,
    choice,
    dense_masks,
    dense_size,
    flag,
    image_shape,
    length,
    number,
    optional,
    pair,
    pixel_shift,
    positive,
    resolution,
    thresholds,
)
from geomkit._checks.values import (
    FARTHEST_PIXEL,
    MAX_COORDINATE,
    MIN_COORDINATE,
    NO_LENGTH,
    class_mapping,
    classes,
    comparable,
    coordinates,
    finite,
    labels,
    narrowed,
    require,
    same_length,
    vector,
    whole,
    whole_ids,
)
