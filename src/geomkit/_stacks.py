"""The two ways to store N masks: one row each, so that no other file asks which."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from geomkit import _checks
from geomkit._arrays import Bools, Ints, join_exactly
from geomkit._core import Groups, Shapes
from geomkit._masks import dense, runs
from geomkit.compact import CompactMask, as_compact, is_compact

Stack: TypeAlias = Bools | CompactMask


class Storage(NamedTuple):
    """How each job is done. All but `read`, `from_compact` and `join` take what `read` returns."""

    read: Callable[[Any, str], Any]
    from_compact: Callable[[CompactMask], Any]
    join: Callable[[Sequence[Any], str], Any]
    prepare: Callable[[Any], Shapes]
    areas: Callable[[Any], Ints]
    extents: Callable[[Any], Ints]  # exclusive bounds; zeros for a blank mask
    centroids: Callable[[Any], Ints]
    move: Callable[[Any, int, int, Any], Any]  # (masks, dx, dy, unchecked resolution_wh)
    unite: Callable[[Any, Groups], Any]
    overwrite: Callable[[Any, Bools, Any], Any]  # (masks, which rows, their new masks)


def _move_compact(masks: CompactMask, dx: int, dy: int, resolution_wh: object) -> CompactMask:
    width, height = _checks.image_shape(_checks.resolution(resolution_wh), "resolution_wh")
    return masks.with_offset(dx, dy, (height, width))


def _unite_compact(masks: CompactMask, groups: Groups) -> CompactMask:
    spans, offsets = runs.unite(masks._runs.spans, masks._runs.offsets, groups)
    return CompactMask._from_spans(spans, offsets, masks.image_shape)


def _overwrite_compact(masks: CompactMask, rows: Bools, values: CompactMask) -> CompactMask:
    if rows.all():
        return values
    places = np.where(rows, len(masks) - 1 + rows.cumsum(), np.arange(len(masks)))
    return CompactMask.merge([masks, values])[places]


DENSE = Storage(
    read=_checks.masks,
    from_compact=CompactMask.to_dense,
    join=lambda parts, name: join_exactly([_checks.unmasked(part, name) for part in parts]),
    prepare=dense.prepare,
    areas=dense.areas,
    extents=dense.extents,
    centroids=dense.centroids,
    move=lambda masks, dx, dy, size: dense.move(masks, dx, dy, *_checks.canvas(size, len(masks))),
    unite=dense.unite,
    overwrite=dense.overwrite,
)
COMPACT = Storage(
    read=as_compact,
    from_compact=lambda masks: masks,
    join=lambda parts, name: CompactMask.merge([as_compact(part, name) for part in parts]),
    prepare=lambda masks: runs.prepare(masks._runs),
    areas=lambda masks: masks.area,
    extents=lambda masks: runs.extents(masks._runs),
    centroids=lambda masks: runs.centroids(masks._runs),
    move=_move_compact,
    unite=_unite_compact,
    overwrite=_overwrite_compact,
)


def storage(*stacks: object) -> Storage:
    """Return the storage in which these stacks meet: compact, if any of them is."""
    return COMPACT if any(map(is_compact, stacks)) else DENSE


def is_stack(value: object) -> bool:
    """Return whether `value` can be kept in `Detections.mask` as it is."""
    return value.ndim == 3 if isinstance(value, np.ndarray) else is_compact(value)


def read(value: object, name: str) -> Any:
    """Return a checked `Stack`."""
    return storage(value).read(value, name)


def alike(first: Stack, second: Stack, names: str) -> tuple[Any, Any]:
    """Return two checked stacks in one storage, if they share a canvas."""
    _checks.same_canvas(first.shape, second.shape, names)
    convert = storage(first, second).read
    return convert(first, "masks"), convert(second, "masks")


def join(parts: Sequence[Any], name: str) -> Any:
    """Return the masks of stacks that share a canvas, in one."""
    return storage(*parts).join(parts, name)


def prepare(masks: Stack) -> Shapes:
    """Return checked masks ready to be measured."""
    return storage(masks).prepare(masks)


def unite(masks: Stack, groups: Groups) -> Any:
    """Return the union of each group of checked masks."""
    return storage(masks).unite(masks, groups)


def overwrite(stored: Any, rows: Bools, values: Stack) -> Any:
    """Return `stored`, which may be changed, with `values` in these rows."""
    return storage(values).overwrite(read(stored, "detections.mask"), rows, values)
