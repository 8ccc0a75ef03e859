import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

ROOT = Path(__file__).parents[1]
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


@pytest.fixture(scope="session")
def coco():
    from pycocotools.coco import COCO

    return COCO(str(data_file("coco_val2014_100/instances.json")))


@pytest.fixture(scope="session")
def coco_objects(coco):
    """The parts of each object that is drawn as polygons."""
    drawn = [a["segmentation"] for a in coco.anns.values() if not a["iscrowd"]]
    return [[np.reshape(part, (-1, 2)) for part in parts] for parts in drawn]


@pytest.fixture(scope="session")
def coco_masks(coco):
    return [coco.annToMask(annotation).astype(bool) for annotation in coco.anns.values()]


@pytest.fixture(
    params=["as shipped", "forced, with the table", "forced, with bands"], scope="module"
)
def every_path(request):
    """Run a module again with every size cutoff lowered, so small inputs take the large paths."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "as shipped":
            if request.param.endswith("bands"):
                patch.setattr("geomkit._pairs._TABLE_BOXES", -1)
            for name, value in {
                "_pairs._DENSE_ALONE": 0,
                "_pairs._DENSE_CELLS": 0,
                "_pairs._DENSE_SIDE": 0,
                "_overlap._SCREEN_FROM": 1,
                "_suppress._FEW_PAIRS": 0,
                "_suppress._SCREEN_ALL_BELOW": 30,
                "_suppress._PILE_PAIRS_PER_SHAPE": 6,
                "_decay._MOST_LISTED_NEIGHBOURS": 5,
                "_decay._WORTHWHILE_WAVE": 0.2,
                "_assign._FEW_PAIRS": 0,
                "_scoring._ROWS_PER_BLOCK": 20,
                "_quads._QUADS_PER_CHUNK": 16,
            }.items():
                patch.setattr(f"geomkit.{name}", value)
        yield
