"""Build the objects in `stored_0_1_0.pickle`, with whichever geomkit is installed.

That file is what running this one wrote with version 0.1.0, Python 3.10 and NumPy 1.26.0. Do not
write it again: a later release gets a file of its own.
"""

import pickle
import sys

import numpy as np

import geomkit as gk

METRICS = ["Precision", "Recall", "F1Score", "MeanAverageRecall", "MeanAveragePrecision"]


def detections():
    xyxy = np.array([[0, 0, 4, 3], [2, 1, 6, 5]], np.float32)
    mask = np.arange(60).reshape(2, 5, 6) % 3 == 0
    corners = np.array([[[2, 0], [4, 1], [2, 3], [0, 2]], [[4, 1], [6, 3], [4, 5], [2, 3]]], float)
    scored = {"confidence": np.array([0.75, 0.5]), "class_id": np.int64([3, 1])}
    return {
        "empty": gk.Detections.empty(),
        "plain": gk.Detections(xyxy),
        "masks": gk.Detections(xyxy, mask, tracker_id=np.int64([8, 9]), **scored),
        "corners": gk.Detections.from_oriented_boxes(corners, **scored),
        "data": gk.Detections(xyxy, data={"class_name": np.array(["a", "bé"]), "note": [1, None]}),
        "metadata": gk.Detections(xyxy, metadata={"source": "x.png", "scale": np.array([1.5, 2])}),
    }


def updated_metrics():
    """Each has a hit of every size, a false prediction and a missed target."""
    boxes = np.array([[0, 0, 10, 10], [0, 20, 50, 70], [0, 80, 100, 180], [200, 0, 210, 10]])
    targets = gk.Detections(boxes, class_id=np.array([0, 0, 1, 1]))
    found = gk.Detections(boxes + 2, None, np.array([0.5, 0.25, 1, 0.75]), np.array([0, 0, 1, 0]))
    return {name: getattr(gk.metrics, name)().update(found, targets) for name in METRICS}


def results():
    return {name: metric.compute() for name, metric in updated_metrics().items()}


if __name__ == "__main__":
    stored = {"detections": detections(), "results": results()}
    stored["printed"] = {name: str(result) for name, result in stored["results"].items()}
    try:
        _ = gk.metrics.Recall(iou_thresholds=[0.25]).compute().recall_at_50
    except ValueError as error:
        stored["error"] = error
    sys.stdout.buffer.write(pickle.dumps(stored, protocol=4))
