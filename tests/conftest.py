import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from tests.support.public_data import data_file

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


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a function that writes texts by stem into a new folder."""

    def write(**texts):
        path = tmp_path_factory.mktemp("labels")
        for stem, text in texts.items():
            (path / f"{stem}.txt").write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write
