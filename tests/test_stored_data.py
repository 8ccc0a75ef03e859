"""Pickles of a released version keep loading, and new ones name only public paths."""

import io
import pathlib
import pickle
import subprocess
import sys
import uuid
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache

import numpy as np
import pytest

import geomkit as gk
from geomkit import metrics
from tests.cases import (
    make_stored_0_1_0,
    make_stored_0_2_0,
    make_stored_0_2_0_files,
    make_stored_0_3_0,
    make_stored_0_4_0,
)
from tests.support.dtypes import widened
from tests.support.public_data import ROOT

# NumPy 1 pickled its arrays under a path that some versions of NumPy 2 warn about.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")


@pytest.fixture(autouse=True)
def as_if_stored_here(monkeypatch):
    """0.2.0 pickled the paths of label files, which load only on the same kind of system."""
    if sys.platform == "win32":
        monkeypatch.setattr(pathlib, "PosixPath", pathlib.PurePosixPath)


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
        assert widened(getattr(old, "dtype", None)) == widened(getattr(new, "dtype", None))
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
def stored_by_0_2_0(part=""):
    return pickle.loads((ROOT / f"tests/cases/stored_0_2_0{part}.pickle").read_bytes())


@pytest.mark.parametrize("name", stored_by_0_2_0())
def test_what_0_2_0_stored_shows_all_that_it_showed_then(name):
    stored, description = stored_by_0_2_0()[name]
    loaded = pickle.loads(stored)
    assert make_stored_0_2_0.describe(loaded) == description
    assert make_stored_0_2_0.describe(pickle.loads(pickle.dumps(loaded))) == description


@pytest.mark.parametrize("name", stored_by_0_2_0("_files"))
def test_sets_from_files_keep_their_rows_and_the_words_of_their_errors(name):
    stored, description, errors = stored_by_0_2_0("_files")[name]
    loaded = pickle.loads(stored)
    for labels in (loaded, pickle.loads(pickle.dumps(loaded))):
        assert make_stored_0_2_0.describe(labels) == description
        said = make_stored_0_2_0_files.errors(labels)
        # Outlines, which 0.2.0 refused for having no corners, now give their rectangle.
        still_wrong = [old for old in errors if "no corners" not in old]
        assert all(any(new.startswith(old) for new in said) for old in still_wrong)
        assert hasattr(labels, "note") == name.startswith("coco,")


MAKERS = {"0_3_0": make_stored_0_3_0, "0_4_0": make_stored_0_4_0}
STORED = {
    version: pickle.loads((ROOT / f"tests/cases/stored_{version}.pickle").read_bytes())
    for version in MAKERS
}


def each(part):
    cases = [(version, name) for version in STORED for name in STORED[version][part]]
    return pytest.mark.parametrize(("version", "name"), cases)


@each("objects")
def test_what_a_release_stored_shows_all_that_it_showed_then(version, name):
    stored, description = STORED[version]["objects"][name]
    assert MAKERS[version].describe(pickle.loads(stored)) == description


@each("files")
def test_the_files_that_a_release_wrote_read_as_they_did_then(version, name):
    labels = MAKERS[version].read_back(ROOT / f"tests/cases/written_{version}", name)
    assert MAKERS[version].describe(labels) == STORED[version]["files"][name]


def test_the_writers_give_the_latest_releases_bytes_on_every_platform(tmp_path):
    make_stored_0_4_0.write(tmp_path)
    ours, stored = (
        {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}
        for folder in (tmp_path, ROOT / "tests/cases/written_0_4_0")
    )
    assert ours == stored


def test_old_pickles_load_before_anything_is_imported():
    code = (
        "import pathlib; pathlib.PosixPath = type(pathlib.Path());"
        "import pickle; load = lambda v: pickle.load(open(f'tests/cases/stored_{v}.pickle', 'rb'));"
        "print(pickle.loads(load('0_2_0')['Labels yolo segment'][0]), len(load('0_1_0')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.strip() == "<Labels: 1 images, 2 objects, 2 classes> 4"


def globals_named(value):
    """Return the classes and functions that loading `value` asks for."""
    asked = set()

    class Recorder(pickle.Unpickler):
        def find_class(self, module, name):
            asked.add(f"{module}.{name}")
            return super().find_class(module, name)

    Recorder(io.BytesIO(pickle.dumps(value))).load()
    return asked


def state_keys(value):
    """Return the keys of all dicts in the pickle of `value`, those of its state included."""
    keys = set()

    class Recorder(pickle.Pickler):
        def persistent_id(self, item):
            keys.update(item if isinstance(item, dict) else ())

    Recorder(io.BytesIO()).dump(value)
    return {key for key in keys if isinstance(key, str)}


PUBLIC = [getattr(module, name) for module in (gk, metrics, gk.labels) for name in module.__all__]
CLASSES = [item for item in PUBLIC if isinstance(item, type)]


@cache
def instances():
    made = [*make_stored_0_4_0.objects().values(), *make_stored_0_2_0_files.objects().values()]
    return [item for value in made for item in (value if type(value) is list else [value])]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_new_pickles_name_nothing_private(kind):
    own = [value for value in instances() if isinstance(value, kind)]
    assert own, "Add an instance of each new public class."
    unversioned = type | Enum | Exception
    # Early releases of Python 3.11 pickle every enum's members through `getattr`.
    by_python = globals_named(uuid.SafeUUID.safe) & {"builtins.getattr"}
    for value in [kind, *own]:
        for name in globals_named(value) - by_python:
            assert name.startswith("numpy.") or (name.startswith("geomkit.") and "._" not in name)
        keys = state_keys(value)
        assert not [key for key in keys if key.startswith("_")]
        assert keys & {"version", "geomkit_state"} or isinstance(value, unversioned)


def damaged(value):
    """Yield wrong versions of one field of a state."""
    yield from (object(), [[]])
    if isinstance(value, np.ndarray) and value.size:
        yield value[1:]
        yield np.full_like(value, -7 if value.dtype.kind == "i" else np.inf)
    if isinstance(value, list) and value:
        yield value + value[:1]


@pytest.mark.parametrize("name", ["coco", "dota task 1", "yolo segment", "of dense"])
def test_a_damaged_state_of_labels_is_refused(name):
    state = pickle.loads(stored_by_0_2_0()[f"Labels {name}"][0]).__getstate__()
    wrong = [state | {key: bad} for key, value in state.items() for bad in damaged(value)]
    wrong += [{k: v for k, v in state.items() if k != key} for key in state]
    for case in [*wrong, None, state | {"version": 3}]:
        with pytest.raises(ValueError, match="The pickled `Labels` is damaged"):
            gk.labels.Labels({}).__setstate__(case)
