"""COCO's run-length encoding: runs down the columns, background first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from geomkit import _checks, _runs
from geomkit._arrays import Bools

__all__ = ["is_compressed_rle", "mask_to_rle", "rle_to_mask"]


def is_compressed_rle(rle: object) -> bool:
    """Return whether `rle` is in the compressed form: a `str` or `bytes`.

    Examples:
        >>> is_compressed_rle("0211"), is_compressed_rle([0, 2, 1, 1])
        (True, False)
    """
    return isinstance(rle, str | bytes)


def mask_to_rle(mask: ArrayLike, compressed: bool = False) -> list[int] | str:
    """Return the run lengths of an `(H, W)` mask, as a list or as COCO's compressed string.

    Raises:
        ValueError: For another shape, no pixels, or fractions.

    Examples:
        >>> mask_to_rle([[1, 0, 0], [1, 1, 0]])
        [0, 2, 1, 1, 2]
    """
    compressed = _checks.flag(compressed, "compressed")
    whole = _checks.mask(mask, "mask")
    if not whole.size:
        raise ValueError(f"`mask` has shape {whole.shape}, so no pixels. Pass an (H, W) mask.")
    return _runs.write_counts(_runs.from_mask(whole), whole.size, compressed)


def rle_to_mask(
    rle: ArrayLike | str | bytes | Mapping[str, Any], resolution_wh: tuple[int, int] | None = None
) -> Bools:
    """Return the `(height, width)` bool mask of run lengths.

    Args:
        rle: A list of run lengths, COCO's compressed string, or COCO's dict
            `{"size": [height, width], "counts": ...}` with either.
        resolution_wh: `(width, height)`. With a dict it may be left out.

    Raises:
        ValueError: For a damaged string, negative or fractional counts, a total other than
            width times height, an oversized resolution, or a `size` that disagrees with it.
        TypeError: If neither argument gives the resolution.

    Examples:
        >>> rle_to_mask([0, 2, 1, 1, 2], (3, 2)).astype(int).tolist()
        [[1, 0, 0], [1, 1, 0]]
        >>> rle_to_mask({"size": [1, 3], "counts": "021"}).astype(int).tolist()
        [[1, 1, 0]]
    """
    if isinstance(rle, Mapping):
        rle, height, width = _runs.unpack_dict(rle, "rle")
        if resolution_wh is not None and _checks.canvas(resolution_wh) != (height, width):
            raise ValueError(
                f'`rle["size"]` is {[height, width]}, height first, but `resolution_wh` is '
                f"{resolution_wh}. Pass {(width, height)}, or leave it out."
            )
    elif resolution_wh is None:
        raise TypeError("`resolution_wh` is missing. Pass (width, height), or COCO's whole dict.")
    else:
        height, width = _checks.canvas(resolution_wh)
    return _runs.to_mask(_runs.read_one(rle, height * width, "rle"), height, width)
