"""Where the repository and the public label sets are."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("GEOMKIT_DATA", ROOT.parent / "shared" / "data"))


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"the public label sets are absent: set GEOMKIT_DATA to a folder with {name}")
    return DATA / name


def oriented_labels(name):
    """Return `(corners in pixels, classes)` for each image of a set."""
    images = json.loads(data_file(f"{name}/labels.json").read_text())["images"]
    return [
        (
            np.reshape(image["corners"], (-1, 4, 2)) * [image["width"], image["height"]],
            np.array(image["class_id"], dtype=int),
        )
        for image in images
    ]
