"""Pickles of a released version keep loading, and new ones name only public paths."""

import io
import pickle
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache

import numpy as np
import pytest

import geomkit as gk
from geomkit import metrics
from tests.cases import make_stored_0_1_0, make_stored_0_2_0
from tests.support.public_data import ROOT

# NumPy 1 pickled its arrays under a path that some versions of NumPy 2 warn about.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")


@pytest.fixture
def stored():
    return pickle.loads((ROOT / "tests/cases/stored_0_1_0.pickle").read_bytes())


def assert_whole(old, new):
    """Compare every attribute, without relying on geomkit's `==`."""
    assert type(old) is type(new)
    if is_dataclass(new):
        assert vars(old).keys() >= {field.name for field in fields(new)}
        for name in dir(new):
            if not name.startswith("_") and not callable(getattr(new, name)):
                assert_whole(getattr(old, name), getattr(new, name))
    else:
        assert getattr(old, "dtype", None) == getattr(new, "dtype", None)
        np.testing.assert_equal(old, new)


@pytest.mark.parametrize("name", make_stored_0_1_0.detections())
def test_released_detections_load(stored, name):
    old, new = stored["detections"][name], make_stored_0_1_0.detections()[name]
    assert_whole(old, new)
    assert old == new and str(old) == str(new)
    assert gk.Detections.merge([old[:1], new[1:]]) == new


@pytest.mark.parametrize("name", make_stored_0_1_0.METRICS)
def test_released_results_load(stored, name):
    old, new = stored["results"][name], make_stored_0_1_0.results()[name]
    assert_whole(old, new)
    assert old == new != new.small_objects
    assert str(old) == stored["printed"][name]


def test_a_released_error_loads(stored):
    assert type(stored["error"]) is metrics.NotComputedError
    assert "iou_thresholds" in str(stored["error"])


@cache
def stored_by_0_2_0():
    return pickle.loads((ROOT / "tests/cases/stored_0_2_0.pickle").read_bytes())


@pytest.mark.parametrize("name", stored_by_0_2_0())
def test_what_0_2_0_stored_shows_all_that_it_showed_then(name):
    stored, description = stored_by_0_2_0()[name]
    loaded = pickle.loads(stored)
    assert make_stored_0_2_0.describe(loaded) == description
    assert make_stored_0_2_0.describe(pickle.loads(pickle.dumps(loaded))) == description


def modules_named(value):
    """Return the modules of geomkit that loading `value` asks for, in order."""
    asked = []

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            asked.append(module)
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return [module for module in asked if module.startswith("geomkit")]


def test_new_pickles_name_no_private_module():
    public = [getattr(module, name) for module in (gk, metrics) for name in module.__all__]
    classes = [item for item in public if isinstance(item, type)]
    members = [member for kind in classes if issubclass(kind, Enum) for member in kind]
    with pytest.raises(metrics.NotComputedError) as caught:
        _ = metrics.Recall(iou_thresholds=[0.25]).compute().recall_at_50
    objects = [
        *make_stored_0_1_0.detections().values(),
        *make_stored_0_1_0.results().values(),
        caught.value,
    ]
    for value in classes + members + objects:
        modules = modules_named(value)
        assert modules and not any("._" in module for module in modules), value


@pytest.mark.parametrize("name", make_stored_0_1_0.METRICS)
def test_metrics_pickle_under_their_public_path(name):
    assert modules_named(make_stored_0_1_0.updated_metrics()[name])[0] == "geomkit.metrics"
