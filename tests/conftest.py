import os
from contextlib import suppress
from importlib import import_module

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


LOWERED = {
    "_assignment._FEW_CELLS": 0,
    "_assignment._CELLS_A_PAIR": 1.5,
    "_assignment._MOST_ROUNDS": 2,
    "_assignment._LARGE_SHARE": 1,
    "_reach._FEW_CELLS": 0,
    "_scoring.match._PAIRS_AT_ONCE": 16,
    "_scoring.stream._ROWS_PER_BATCH": 20,
    "_scoring.ingest._ROWS_PER_BATCH": 20,
}


@pytest.fixture(params=["as shipped", "lowered"])
def every_path(request, monkeypatch):
    """Run a test again with the size cutoffs lowered, so small inputs take the large paths."""
    if request.param == "lowered":
        for path, value in LOWERED.items():
            module, _, name = path.rpartition(".")
            with suppress(ImportError, AttributeError):  # SWEEP
                monkeypatch.setattr(import_module(f"geomkit.{module}"), name, value)
