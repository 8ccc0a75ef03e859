"""Every function of supervision's that geomkit mirrors, with a way to make valid arguments."""

import numpy as np

from tests.support import random_input as g


def _dtype(rng):
    return rng.choice(["float64", "float32", "int64", "int32", "int16"])


def _count(rng):
    return rng.choice([0, 1, 7, 20])


def _boxes(rng):
    return g.boxes(rng, _count(rng), 70).astype(_dtype(rng))


def _quads(rng):
    return g.quads(rng, _count(rng), 70).astype(rng.choice(["float64", "float32"]))


def _metric(rng):
    return str(rng.choice(["IOU", "ios"]))


def _polygon(rng):
    return g.outline(rng, rng.integers(3, 40), 30).astype(_dtype(rng))


def _part(rng):
    """Up to five vertices. All parts wind alike, so geomkit reverses none."""
    return g.outline(rng, rng.integers(6), 20) + rng.uniform(0, 99, 2)


def _wide_ring(rng):
    """A ring, perhaps flat or one whole pixel, whose rounded centre stays within its envelope."""
    ring = g.outline(rng, rng.integers(1, 30)) * [1, rng.integers(2)]
    return ring if len(ring) > 2 else np.rint(ring)


def _mask(rng):
    mask = np.zeros((20, 27), dtype=bool)
    mask[rng.integers(4) : 18, rng.integers(4) :][:14, :20] = rng.random((14, 20)) < rng.choice(
        [0, 0.1, 0.6, 1]
    )
    return mask


def _size(rng):
    return tuple(rng.integers(1, 90, 2).tolist())


def _offset(rng):
    return rng.uniform(-30, 30, 2).astype(_dtype(rng))


def _convention(rng):
    return str(rng.choice(["inclusive", "exclusive"]))


def _scored(kind, metric=True):
    def make(rng):
        count = _count(rng)
        classes = rng.integers(0, 3, count) if rng.random() < 0.5 else None
        rows = g.predictions(rng.random(count), classes, g.boxes(rng, count, 70))
        rows = rows.astype(rng.choice(["float64", "float32"]))
        shapes = {
            "box": [],
            "oriented_box": [g.quads(rng, count, 70)],
            "mask": [g.masks(rng, count)],
        }
        return rows, *shapes[kind], rng.uniform(0.05, 0.7), *[_metric(rng)] * metric

    return make


def _rle(rng):
    cuts = np.sort(rng.integers(0, 36, 6))
    return (np.diff([0, *cuts, 35]).tolist() if rng.random() < 0.8 else "0232l0"), (7, 5)


FUNCTIONS = {
    "box_iou": lambda r: (*g.boxes(r, 2, 40), _metric(r)),
    "box_iou_batch": lambda r: (_boxes(r), _boxes(r), _metric(r)),
    "box_iou_batch_with_jaccard": lambda r: (
        r.uniform(1, 30, (4, 4)).tolist(),
        r.uniform(1, 30, (3, 4)).tolist(),
        (r.random(4) < 0.5).tolist(),
    ),
    "mask_iou_batch": lambda r: (g.masks(r, _count(r)), g.masks(r, _count(r)), _metric(r)),
    "oriented_box_iou_batch": lambda r: (_quads(r), _quads(r).reshape(-1, 8), _metric(r)),
    **{
        f"{kind}_{action}": _scored(kind, f"{kind}_{action}" != "mask_non_max_merge")
        for kind in ("box", "oriented_box", "mask")
        for action in ("non_max_suppression", "soft_non_max_suppression", "non_max_merge")
    },
    "filter_polygons_by_area": lambda r: (
        [_polygon(r) for _ in range(5)],
        r.choice([None, 1500.1]),
        r.choice([None, 1800.1]),
    ),
    "approximate_polygon": lambda r: (_polygon(r), r.choice([0, 0.3, 0.9]), r.choice([0.05, 1])),
    "merge_multi_segment": lambda r: ([_part(r) for _ in range(r.integers(6))],),
    "polygon_to_mask": lambda r: (_polygon(r)[: r.choice([2, 99])] - 9, _size(r)),
    "mask_to_polygons": lambda r: (_mask(r),),
    "polygon_to_xyxy": lambda r: (_polygon(r)[: r.choice([0, 99])],),
    "mask_to_xyxy": lambda r: (g.lattice_masks(r, _count(r)), _convention(r)),
    "xyxy_to_mask": lambda r: (_boxes(r) - 20, _size(r), _convention(r)),
    "xyxy_to_polygons": lambda r: (_boxes(r),),
    "xyxyxyxy_to_xyxy": lambda r: (_quads(r).astype(_dtype(r)),),
    "mask_to_rle": lambda r: (_mask(r), r.random() < 0.5),
    "rle_to_mask": _rle,
    "is_compressed_rle": lambda r: (["0", b"0", [0], None][r.integers(4)],),
    "calculate_masks_centroids": lambda r: (np.array([_mask(r), _mask(r)]),),
    "mask_to_roi": lambda r: (_mask(r),),
    "move_masks": lambda r: (g.masks(r, _count(r)), r.integers(-80, 80, 2), _size(r)),
    "contains_holes": lambda r: (_mask(r),),
    "contains_multiple_segments": lambda r: (_mask(r), int(r.choice([4, 8]))),
    "filter_segments_by_distance": lambda r: (
        _mask(r),
        r.choice([2, 5, 7.3]),
        r.choice([None, 0.2]),
        int(r.choice([4, 8])),
        str(r.choice(["edge", "centroid"])),
    ),
    "get_polygon_center": lambda r: (_wide_ring(r),),
    "xywh_to_xyxy": lambda r: (_boxes(r),),
    "xyxy_to_xywh": lambda r: (_boxes(r),),
    "xcycwh_to_xyxy": lambda r: (_boxes(r),),
    "xyxy_to_xcycarh": lambda r: (g.lattice_boxes(r, _count(r)).astype(_dtype(r)),),
    "clip_boxes": lambda r: (_boxes(r), _size(r)),
    "pad_boxes": lambda r: (_boxes(r), r.uniform(-9, 9), r.choice([None, 2])),
    "scale_boxes": lambda r: (_boxes(r), r.uniform(0, 3)),
    "move_boxes": lambda r: (_boxes(r), _offset(r)),
    "move_oriented_boxes": lambda r: (
        _quads(r).reshape([(-1, 8), (-1, 4, 2)][r.integers(2)]),
        _offset(r),
    ),
    "denormalize_boxes": lambda r: (_boxes(r), _size(r), r.uniform(1, 99)),
}

# Members of `Detections`. None marks a property.
METHODS = {
    "empty": lambda r: (),
    "is_empty": lambda r: (),
    "__len__": lambda r: (),
    "__iter__": lambda r: (),
    "get_data": lambda r: (str(r.choice(["name", "depth", "xyxy"])),),
    "select": lambda r: (
        [0, -1, np.int32(3), 99, slice(1, None, 2), [], [2, 2, 0], r.random(7) < 0.5][
            r.integers(8)
        ],
    ),
    "__getitem__": lambda r: ([1, "name", np.array([3, -1]), [True] * 20][r.integers(4)],),
    "area": None,
    "box_area": None,
    "box_aspect_ratio": None,
    "complement": lambda r: (_size(r),),
    "with_nms": lambda r: (
        r.uniform(0, 0.7),
        r.random() < 0.5,
        _metric(r),
        r.choice([None, "box", "mask"]),
    ),
    "with_nmm": lambda r: (
        r.uniform(0, 0.7),
        r.random() < 0.5,
        _metric(r),
        r.choice([None, "box", "mask"]),
    ),
    "with_soft_nms": lambda r: (
        r.uniform(0.1, 1),
        r.random() < 0.5,
        r.choice([None, 0.3]),
        _metric(r),
        r.choice([None, "box"]),
    ),
}
