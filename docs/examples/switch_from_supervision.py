"""A supervision program that tracks cars, counts them in a zone and at a line, and draws it all.

Only its import of `sv` was changed. It needs supervision and trackers.
"""

import argparse
from pathlib import Path

import numpy as np
from trackers import ByteTrackTracker

import geomkit.supervision as sv

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", nargs="?", type=Path, default=".", help="where to save the frames")
folder = parser.parse_args().folder

WIDTH, HEIGHT, FRAMES = 480, 270, 40
LANES = [("car", 60, 11), ("bus", 130, 9), ("car", 200, 13)]  # class, y and speed
rng = np.random.default_rng(0)


def infer(time):
    """Stand in for a hosted model, which sees each vehicle twice. At first the road is empty."""
    predictions = [
        {
            "x": speed * time + rng.normal(),
            "y": y + rng.normal(),
            "width": 70,
            "height": 36,
            "confidence": rng.uniform(0.75, 0.95),
            "class": name,
            "class_id": int(name == "bus"),
        }
        for name, y, speed in LANES * 2
        if 35 < speed * time < WIDTH - 35
    ]
    return {"predictions": predictions, "image": {"width": WIDTH, "height": HEIGHT}}


tracker = ByteTrackTracker()
zone = sv.PolygonZone(np.array([[60, 20], [220, 20], [220, 250], [60, 250]]))
line = sv.LineZone(sv.Point(280, 10), sv.Point(280, HEIGHT - 10))
zone_annotator, line_annotator = sv.PolygonZoneAnnotator(zone), sv.LineZoneAnnotator()
annotators = [sv.BoxAnnotator(), sv.TraceAnnotator(), sv.LabelAnnotator()]

busiest = 0
with sv.ImageSink(str(folder / "frames")) as sink:
    for time in range(FRAMES):
        detections = sv.Detections.from_inference(infer(time)).with_nms(0.5)
        detections = tracker.update(detections)
        detections = detections[detections.tracker_id != -1]
        busiest = max(busiest, zone.trigger(detections).sum())
        line.trigger(detections)

        frame = np.full((HEIGHT, WIDTH, 3), 60, np.uint8)
        for annotator in annotators:
            frame = annotator.annotate(frame, detections)
        sink.save_image(line_annotator.annotate(zone_annotator.annotate(frame), line))

print(f"At most {busiest} in the zone; {line.in_count + line.out_count} crossed the line")
print(f"Saved {FRAMES} frames in {folder / 'frames'}")
