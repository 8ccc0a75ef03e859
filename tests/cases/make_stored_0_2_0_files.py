"""Build the objects in `stored_0_2_0_files.pickle`: sets from files, in every pickle protocol.

That file is what running this module wrote with version 0.2.0, Python 3.10 and NumPy 1.26.0. Do
not write it again. For each name it holds a pickle, its description, and the words of its errors.
"""

import json
import os
import pickle
import sys
import tempfile
from pathlib import Path

import geomkit as gk
from tests.cases.make_stored_0_2_0 import INSTANCES, MASK_RESULT, describe, detections, read_labels


def errors(labels):
    """Return what each lookup says, and each request for a geometry."""
    targets = ("obb", "masks")
    calls = [(labels.__getitem__, key) for key in labels]
    calls += [(lambda t: gk.metrics.evaluate({}, labels, metric_target=t), t) for t in targets]
    said = []
    for function, argument in calls:
        try:
            function(argument)
        except ValueError as error:
            said.append(str(error))
    return said


def objects():
    broken = {**MASK_RESULT, "id": "r7", "image_id": 9}
    home = os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            Path("instances.json").write_text(json.dumps(INSTANCES))
            Path("results.json").write_text(json.dumps([MASK_RESULT, broken]))
            truth = gk.labels.read_coco(Path("instances.json"))
            made = {"coco": truth, "coco masks": gk.labels.read_coco("results.json", like=truth)}
        finally:
            os.chdir(home)
    made |= {name: read_labels()[name] for name in ("dota task 2", "yolo normalised")}
    made["by hand"] = gk.labels.Labels({"a": detections()["corners"]})
    truth.note = "an attribute of the user's"
    return made


if __name__ == "__main__":
    stored = {
        f"{name}, protocol {protocol}": (
            pickle.dumps(value, protocol),
            describe(value),
            errors(value),
        )
        for name, value in objects().items()
        for protocol in (0, 2, 5)
    }
    sys.stdout.buffer.write(pickle.dumps(stored, protocol=4))
