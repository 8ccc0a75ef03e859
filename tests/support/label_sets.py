"""Small label sets of every kind of shape, and their overlaps by shapely."""

import numpy as np
import shapely

import geomkit as gk
from tests.support import random_input, scenes

KINDS = ["boxes", "obb", "masks", "compact masks", "polygons"]
CANVAS = (60, 50)


def target_of(kind):
    return "masks" if "masks" in kind else kind


def label_sets(rng, kind, images=4, flags=("ignore", "iscrowd")):
    """Return lists of predictions and targets: empty images, tied scores and tied overlaps.

    Each row carries its outline for shapely in `data["outline"]`.
    """

    def side(objects, is_prediction):
        rows = int(rng.choice([0, 4, 10]))
        if kind in ("obb", "polygons"):
            chosen = objects[rng.integers(0, len(objects), rows)]
            corners = scenes.corners(scenes.jitter(chosen, int(rng.integers(2**32))))
        else:
            low = rng.integers(0, 4, (rows, 2)) * 4
            corners = gk.xyxy_to_polygons(
                np.hstack([low, low + rng.choice([8, 16, 32], (rows, 2))])
            )
        columns = {"class_id": rng.choice([0, 0, 0, 1, 2 + is_prediction], rows)}
        if is_prediction:
            columns["confidence"] = rng.integers(1, 8, rows) / 8
        found = _BUILDERS[kind](corners.astype(float), **columns)
        for flag in () if is_prediction else flags:
            found[flag] = rng.random(rows) < 0.15
        return found

    each = [random_input.angled(rng, 4, 40) for _ in range(images)]
    return [side(objects, True) for objects in each], [side(objects, False) for objects in each]


def _boxes(corners, **columns):
    data = {"outline": corners}
    return gk.Detections(gk.xyxyxyxy_to_xyxy(corners), data=data, **columns)


def _oriented(corners, **columns):
    return gk.Detections.from_oriented_boxes(corners, data={"outline": corners}, **columns)


def _masks(corners, **columns):
    """Masks lack a corner of their box, so that they overlap otherwise."""
    found = _boxes(corners, **columns)
    left, top, right, bottom = found.xyxy.T
    notch = np.column_stack([left, top, left + 4, top + 4])
    whole, cut = (gk.xyxy_to_mask(xyxy, CANVAS, "exclusive") for xyxy in (found.xyxy, notch))
    found.mask = whole & ~cut
    x = np.column_stack([left + 4, right, right, left, left, left + 4])
    y = np.column_stack([top, top, bottom, bottom, top + 4, top + 4])
    found["outline"] = np.stack([x, y], axis=2)
    return found


def _compact(corners, **columns):
    return _masks(corners, **columns).to_compact_masks()


def _polygons(corners, **columns):
    """A fifth vertex dents each quad."""
    dent = 0.7 * corners[:, [3, 0]].mean(axis=1) + 0.3 * corners.mean(axis=1)
    outline = np.concatenate([corners, dent[:, None]], axis=1)
    return gk.Detections.from_polygons(list(outline), data={"outline": outline}, **columns)


_BUILDERS = dict(zip(KINDS, (_boxes, _oriented, _masks, _compact, _polygons), strict=True))


def overlaps(found, wanted, crowds=False):
    """Return `(predictions, targets)` IoUs. With `crowds`, a crowd's is the prediction's share."""
    result = np.zeros((len(found), len(wanted)))
    for i, one in enumerate(map(shapely.Polygon, found["outline"])):
        for j, other in enumerate(map(shapely.Polygon, wanted["outline"])):
            shared = one.intersection(other).area
            is_crowd = crowds and wanted["iscrowd"][j]
            result[i, j] = shared / (one.area if is_crowd else one.area + other.area - shared)
    return result
