"""COCO's run-length encoding: runs down the columns, background first.

The compressed form writes each count, from the fourth on as its difference from the count two
before, in groups of 5 bits, lowest first and in two's complement. A character is 48 plus the
group, plus 32 if more groups follow.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from geomkit import _checks
from geomkit._arrays import Bools, Ints, expand, first_positions
from geomkit._masks.cropping import crop

__all__ = ["is_compressed_rle", "mask_to_rle", "rle_to_mask"]

_FIRST_CHARACTER, _MORE, _SIGN, _BITS = 48, 32, 16, 5
# A count within the canvas limit needs at most this many groups.
_MOST_GROUPS = 7
_GROUP_LIMITS = _SIGN << _BITS * np.arange(_MOST_GROUPS)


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
    whole = _checks.mask(mask, "mask")
    if not whole.size:
        raise ValueError(f"`mask` has shape {whole.shape}, so no pixels. Pass an (H, W) mask.")
    pixels, left, top = crop(whole)
    # With background above and below each column, its runs start and end within it.
    columns = np.zeros((pixels.shape[1], len(pixels) + 2), dtype=bool)
    columns[:, 1:-1] = pixels.T.view(bool)
    flat = columns.ravel()
    x, y = np.divmod((flat[1:] != flat[:-1]).nonzero()[0], columns.shape[1])
    edges = (x + left) * len(whole) + (y + top)
    if len(pixels) == len(whole):  # a run may go on from the foot of one column to the next
        joined = (edges[1:] == edges[:-1]).nonzero()[0]
        edges = np.delete(edges, [joined, joined + 1])
    edges = np.concatenate([[0], edges[edges < whole.size], [whole.size]])
    counts = edges[1:] - edges[:-1]
    return _compress(counts) if compressed else counts.tolist()


def rle_to_mask(rle: ArrayLike | str | bytes, resolution_wh: tuple[int, int]) -> Bools:
    """Return the `(height, width)` bool mask of run lengths, or of COCO's compressed string.

    Raises:
        ValueError: For a damaged string, negative or fractional counts, a total other than
            width times height, or an oversized resolution.

    Examples:
        >>> rle_to_mask([0, 2, 1, 1, 2], (3, 2)).astype(int).tolist()
        [[1, 0, 0], [1, 1, 0]]
    """
    height, width = _checks.canvas(resolution_wh)
    if isinstance(rle, str | bytes):
        counts = _decompress(rle.encode(errors="surrogatepass") if isinstance(rle, str) else rle)
    else:
        counts = _checks.numbers(rle, "rle")
        if counts.ndim != 1:
            raise ValueError(f"`rle` has shape {counts.shape}. Pass a flat list of run lengths.")
        counts = _checks.whole(_checks.finite(counts, "rle"), "rle")
    size = height * width
    # Unsigned, a negative count is huge, so one comparison finds both faults.
    problem = f"is not a run length from 0 to {size:,}. Check it against `resolution_wh`."
    _checks.require(counts.view(np.uint64) <= size, counts, "rle", problem)
    if (total := int(counts.sum())) != size:
        raise ValueError(
            f"`rle` covers {total:,} pixels, but `resolution_wh` has {size:,}. "
            "Pass the (width, height) of the image that it was made from."
        )
    is_foreground = np.zeros(len(counts), dtype=bool)
    is_foreground[1::2] = True
    mask = np.zeros((height, width), dtype=bool)
    if size:
        # Turning columns into rows is the slow part, so skip the blank ones at either side.
        columns = is_foreground.repeat(counts).reshape(width, height)
        trailing = int(counts[-1]) if len(counts) % 2 else 0
        used = slice(int(counts[0]) // height, width - trailing // height)
        mask[:, used] = columns[used].T
    return mask


def _compress(counts: Ints) -> str:
    values = counts.copy()
    values[3:] -= counts[1:-2]
    groups = _GROUP_LIMITS.searchsorted(np.maximum(values, ~values), side="right") + 1
    codes = values.repeat(groups) >> _BITS * expand(np.zeros_like(groups), groups) & _MORE - 1
    codes += _FIRST_CHARACTER + _MORE
    codes[groups.cumsum() - 1] -= _MORE
    return codes.astype(np.uint8).tobytes().decode()


def _decompress(text: bytes) -> Ints:
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - _FIRST_CHARACTER
    fix = "Pass the `counts` of a COCO segmentation, unchanged."
    _checks.require(codes.view(np.uint64) < 2 * _MORE, codes, "rle", f"is no RLE character. {fix}")
    last = (codes < _MORE).nonzero()[0]
    groups = last - np.concatenate([[-1], last[:-1]])
    if not len(codes):
        return codes
    if codes[-1] >= _MORE or groups.max() > _MOST_GROUPS:
        raise ValueError(f"`rle` is cut off or damaged: one of its counts does not end. {fix}")
    digits = codes & _MORE - 1
    digits[last] -= (digits[last] & _SIGN) << 1
    digits <<= _BITS * expand(np.zeros_like(groups), groups)
    counts: Ints = np.add.reduceat(digits, first_positions(groups))
    counts[1::2], counts[2::2] = counts[1::2].cumsum(), counts[2::2].cumsum()
    return counts
