"""What a pickle of compact masks holds: ints and bytes, which no release of NumPy can outdate.

Version 1 has `image_shape`, and as little-endian int64 the tidy `spans`, their `offsets`, and the
crops' `windows` or None for tight ones. Every later release must read it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._masks.runs import Runs, extents

_VERSION, _STORED = 1, np.dtype("<i8")


def write(runs: Runs, windows: Ints | None) -> dict[str, Any]:
    """Return the state of masks and their crops."""
    return {
        "version": _VERSION,
        "image_shape": (runs.height, runs.width),
        "spans": runs.spans.astype(_STORED, copy=False).tobytes(),
        "offsets": runs.offsets.astype(_STORED, copy=False).tobytes(),
        "windows": None if windows is None else windows.astype(_STORED, copy=False).tobytes(),
    }


def read(state: Any) -> tuple[Runs, Ints | None]:
    """Return what `write` was given, after checking all that the other code relies on."""

    def numbers(key: str, *row: int) -> Ints:
        return np.frombuffer(state[key], _STORED).astype(np.int64).reshape(-1, *row)

    try:
        if state["version"] == _VERSION:
            canvas = _checks.image_shape(state["image_shape"], "image_shape")
            runs = Runs(numbers("spans", 2), numbers("offsets"), *canvas)
            windows = None if state["windows"] is None else numbers("windows", 4)
            if _is_tidy(runs) and (windows is None or _hold(windows, runs)):
                return runs, windows
    except (LookupError, TypeError, ValueError):
        pass
    raise ValueError(
        "The pickled `CompactMask` is damaged, or from a later geomkit. Write it again, or upgrade."
    )


def _is_tidy(runs: Runs) -> bool:
    spans, offsets, height, width = runs
    if offsets[0] != 0 or offsets[-1] != len(spans) or (offsets[1:] < offsets[:-1]).any():
        return False
    edges = spans.ravel()
    rises = np.ones(len(edges) + 1, dtype=bool)
    rises[1:-1] = edges[1:] > edges[:-1]
    rises[2 * offsets] = True
    return bool(rises.all() and ((edges >= 0) & (edges <= height * width)).all())


def _hold(windows: Ints, runs: Runs) -> bool:
    """Return whether each window is on the canvas and around its mask."""
    tight = extents(runs)
    if len(windows) != len(tight):
        return False
    low, high = windows[:, :2], windows[:, 2:]
    on_canvas = (low >= 0) & (low < high) & (high <= np.maximum([runs.width, runs.height], 1))
    around = (low <= tight[:, :2]) & (high >= tight[:, 2:]) | (tight[:, 2:] == 0)
    return bool((on_canvas & around).all())
