"""The association step of a tracker for rotated boxes: identity switches by IoU and by DIoU."""

import argparse
from pathlib import Path

import cv2
import numpy as np

import geomkit as gk

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=".", help="where to save the picture")
folder = parser.parse_args().folder

SIDE, BOATS, FRAMES = 480, 16, 10


def sail(rng):
    """Yield each frame's corners, a row a boat. Boats go slowly ahead, and the camera pans."""
    grid = np.mgrid[:4, :4].reshape(2, -1).T * [88, 105] + [40, 55]
    boats = np.column_stack([grid, rng.uniform([34, 9, 0], [44, 13, 2 * np.pi], (BOATS, 3))])
    for _ in range(FRAMES):
        seen = boats + rng.normal(0, [1, 1, 1, 0.5, 0.03], boats.shape)
        yield gk.cxcywhr_to_xyxyxyxy(seen, degrees=False)
        boats[:, :2] += 4 * np.column_stack([np.cos(boats[:, 4]), np.sin(boats[:, 4])]) + [11, 5]


def track(frames, similarity, threshold):
    """Return the identity that each boat gets in each frame."""
    tracks, issued, identities = gk.Detections.empty(), 0, []
    for seed, corners in enumerate(frames):
        order = np.random.default_rng(seed).permutation(BOATS)  # a detector keeps no order
        found = gk.Detections.from_oriented_boxes(corners[order], class_id=np.zeros(BOATS, int))

        pairs, _, new = gk.match_detections(
            tracks,
            found,
            threshold,
            similarity=similarity,
            assignment="optimal",
        )
        found.tracker_id = np.empty(len(found), int)
        if len(pairs):
            found.tracker_id[pairs[:, 1]] = tracks.tracker_id[pairs[:, 0]]
        found.tracker_id[new] = issued + np.arange(len(new))
        tracks, issued = found, issued + len(new)

        identities.append(found.tracker_id[order.argsort()])
    return np.array(identities)


def draw(frames, identities, title):
    """Return a picture of all frames, with one colour for each identity."""
    picture = np.full((SIDE + 30, SIDE, 3), 255, np.uint8)
    for corners, identity in zip(np.concatenate(frames), identities.ravel().tolist(), strict=True):
        hue = np.uint8([[[identity * 69 % 180, 220, 190]]])
        colour = cv2.cvtColor(hue, cv2.COLOR_HSV2BGR).ravel().tolist()
        cv2.polylines(picture, [np.int32(np.rint(corners * 16))], True, colour, 1, cv2.LINE_AA, 4)
    cv2.rectangle(picture, (0, 0), (SIDE - 1, SIDE + 29), (200, 200, 200))
    cv2.putText(picture, title, (14, SIDE + 18), 0, 0.55, (40, 40, 40), 1, cv2.LINE_AA)
    return picture


frames, panels = list(sail(np.random.default_rng(0))), []
# At 0, any overlap at all is enough, so no other threshold would give IoU more pairs.
for name, threshold in [("IoU", 0.0), ("DIoU", -0.4)]:
    identities = track(frames, name.lower(), threshold)
    title = f"{name}: {np.count_nonzero(identities[1:] != identities[:-1])} identity switches"
    print(title)
    panels.append(draw(frames, identities, title))
(folder / "track_rotated_boxes.png").write_bytes(
    cv2.imencode(".png", np.hstack(panels))[1].tobytes()
)
print(f"Saved track_rotated_boxes.png in {folder}")
