"""A scene of cars, and a stub of a model that finds them in the tiles of a slicer."""

import numpy as np
import shapely

from tests.support import scenes


def coordinates(width, height):
    """An image whose pixels hold their own `(x, y)`, so that a tile tells where it lies."""
    return np.indices((width, height), np.uint16).T


def cars(count, size):
    """The corners of rotated boxes of 44 x 20 pixels, which lie in the scene and do not touch."""
    rng = np.random.default_rng(0)
    cells = np.indices(np.array(size) // 70).reshape(2, -1).T
    centres = rng.permutation(cells)[:count] * 70 + rng.uniform(25, 45, (count, 2))
    sides, angles = np.tile([44, 20], (count, 1)), rng.uniform(0, np.pi, count)
    return scenes.corners(np.column_stack([centres, sides, angles]))


def detector(library, truth, rotated):
    """Return a callback for tiles of `coordinates`. It works once a tile, and then remembers."""
    shapes, known = shapely.polygons(truth), {}

    def detect(x, y, height, width):
        seen = shapely.clip_by_rect(shapes, x, y, x + width, y + height)
        seen = shapely.transform(seen[shapely.area(seen) > 100], lambda xy: xy - [x, y])
        data = {}
        if rotated:
            seen = shapely.oriented_envelope(seen)
            data["xyxyxyxy"] = shapely.get_coordinates(seen).reshape(-1, 5, 2)[:, :4].astype("f4")
        scores = np.random.default_rng([x, y]).uniform(0.5, 1, len(seen)).astype("f4")
        xyxy = shapely.bounds(seen).astype("f4")
        return xyxy, scores, np.zeros(len(seen), np.int64), data

    def callback(tile):
        place = (*tile[0, 0].tolist(), *tile.shape[:2])
        if place not in known:
            known[place] = detect(*place)
        xyxy, scores, classes, data = known[place]
        return library.Detections(xyxy, None, scores, classes, data=dict(data))

    return callback
