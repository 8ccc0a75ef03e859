"""A YOLO network's raw output: pick the anchors that score, and draw masks from prototypes."""

from __future__ import annotations

import numpy as np

from geomkit._arrays import Array, Floats, Ints
from geomkit._core.reference.masks import scan
from geomkit._core.spans import concatenate

# A runtime's sigmoid can fall just below 0. `LOWEST_SCORE` in `yolo.c` is the same.
_LOWEST_SCORE = -(2.0**-6)


def pick_anchors(output: Array, class_count: int, threshold: float) -> Floats:
    """Return a column for each anchor whose best score is above `threshold`, in float32.

    `output` is `(4 + C + E, A)` float32. A column holds its first 4 values, that score, the
    first class that has it, and the last E values. NaN, or a value clearly below 0, is no score.
    It counts as infinite, so the caller finds every such fault in the result.
    """
    scores = output[4 : 4 + class_count]
    if not scores.min(initial=0) >= _LOWEST_SCORE:
        scores = np.where(scores >= _LOWEST_SCORE, scores, np.float32(np.inf))
    anchors = np.flatnonzero(scores.max(axis=0) > np.float32(threshold))
    classes = scores[:, anchors].argmax(axis=0)
    boxes, extras = output[:4, anchors], output[4 + class_count :, anchors]
    return np.vstack([boxes, scores[classes, anchors], classes.astype(np.float64), extras])


def draw_masks(
    prototypes: Array, coefficients: Floats, windows: Ints, across: Floats, down: Floats
) -> tuple[Ints, Ints]:
    """Return the spans and offsets of the pixels in each window whose logit is above 0.

    A mask's logits are its row of `(N, P)` coefficients times the `(P, h, w)` float32 prototypes,
    as in YOLACT (Bolya et al., 2019). They are interpolated bilinearly. `across` and `down` rise,
    and say where within the prototypes each column and row of the image is. `windows` are exclusive
    `(left, top, right, bottom)` on the image. All values are finite.
    """
    masks = []
    for weights, (left, top, right, bottom) in zip(coefficients, windows.tolist(), strict=True):
        spans = np.empty((0, 2), np.int64)
        if left < right and top < bottom:
            xs, ys = across[left:right], down[top:bottom]
            x, y = int(xs[0]), int(ys[0])
            cells = prototypes[:, y : int(ys[-1]) + 2, x : int(xs[-1]) + 2].astype(np.float64)
            logits = np.zeros(cells.shape[1:])
            for weight, plane in zip(weights, cells, strict=True):
                logits += weight * plane
            pixels = _interpolated(_interpolated(logits.T, xs - x).T, ys - y)
            spans = scan(pixels > 0, left, top, len(down))
        masks.append((spans, np.array([0, len(spans)], np.int64)))
    return concatenate(masks)


def _interpolated(rows: Floats, positions: Floats) -> Floats:
    """Return the rows at fractional positions."""
    before = positions.astype(np.int64)
    after = np.minimum(before + 1, len(rows) - 1)
    share = (positions - before)[:, None]
    mixed: Floats = (1 - share) * rows[before] + share * rows[after]
    return mixed
