"""Stubs of what model libraries return, which need neither them nor torch."""

from types import SimpleNamespace

import cv2
import numpy as np

from tests.support import scenes


class Tensor:
    """As much of a torch tensor as an adapter uses."""

    def __init__(self, values):
        self.values, self.dtype, self.shape = values, values.dtype, values.shape

    def detach(self):
        return self

    cpu = detach

    def int(self):
        return Tensor(self.values.astype(np.int32))

    def numpy(self):
        return self.values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype)


class _Masks(SimpleNamespace):
    def __len__(self):
        return self.data.shape[0]


def ultralytics_masks(stack):
    return _Masks(data=Tensor(stack))


def ultralytics_result(task, count, image=(1080, 1920), letterbox=(384, 640), tracked=False):
    """A result for an image of this height and width. Objects span 5% to 25% of its height."""
    rng, size = np.random.default_rng(0), np.array(image[::-1])
    centres, sides = rng.uniform(0, size, (count, 2)), rng.uniform(0.05, 0.25, (count, 2)) * size[1]
    angles = rng.uniform(0, np.pi, count)
    corners = scenes.corners(np.column_stack([centres, sides, angles])).astype(np.float32)
    rows = SimpleNamespace(
        xyxy=Tensor(np.hstack([corners.min(axis=1), corners.max(axis=1)])),
        xyxyxyxy=Tensor(corners),
        conf=Tensor(rng.random(count, np.float32)),
        cls=Tensor(rng.integers(0, 2, count).astype(np.float32)),
        id=Tensor(np.arange(count, dtype=np.float32)) if tracked else None,
    )
    masks, scale = np.zeros((count, *letterbox), np.uint8), min(np.divide(letterbox, image))
    for mask, centre, side, angle in zip(masks, centres, sides, angles, strict=True):
        at = (centre - size / 2) * scale + np.divide(letterbox[::-1], 2)
        cv2.ellipse(mask, (at.tolist(), (side * scale).tolist(), np.degrees(angle)), 1, -1)
    return SimpleNamespace(
        names={0: "car", 1: "bus"},
        orig_shape=image,
        boxes=None if task == "obb" else rows,
        obb=rows if task == "obb" else None,
        masks=ultralytics_masks(masks) if task == "segment" else None,
    )
