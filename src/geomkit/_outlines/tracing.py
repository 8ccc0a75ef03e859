"""Trace the outlines of a mask."""

from __future__ import annotations

from geomkit._arrays import Array, Bools
from geomkit._masks.cropping import crop


def trace(mask: Bools, *, nested: bool) -> tuple[list[Array], list[int]]:
    """Return a checked mask's `(K, 2)` contours, and the parent of each or -1.

    Unless `nested`, only holes have a parent, and an island in a hole stands alone.
    """
    import cv2

    pixels, left, top = crop(mask)
    if not pixels.size:
        return [], []
    mode = cv2.RETR_TREE if nested else cv2.RETR_CCOMP
    contours, hierarchy = cv2.findContours(
        pixels, mode, cv2.CHAIN_APPROX_SIMPLE, offset=(left, top)
    )
    return [contour.reshape(-1, 2) for contour in contours], hierarchy[0, :, 3].tolist()
