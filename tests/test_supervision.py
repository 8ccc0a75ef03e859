"""`geomkit.supervision` against supervision itself."""

import inspect
import pickle
import runpy
import subprocess
import sys
from enum import Enum

import numpy as np
import pytest
import supervision
import supervision.metrics

import geomkit as gk
import geomkit.supervision as sv
from tests.support.public_data import ROOT
from tests.support.same_results import assert_same
from tests.support.supervision_programs import KINDS, NO_TRACKERS, RUNS, detect


@pytest.mark.parametrize(("program", "kind"), RUNS)
def test_a_program_gives_the_same_under_both_imports(program, kind, tmp_path_factory):
    theirs, ours = (
        list(program(library, kind, tmp_path_factory.mktemp("run")))
        for library in (supervision, sv)
    )
    assert theirs
    assert_same(ours, theirs)


def test_the_example_draws_the_same_frames_under_both_imports(tmp_path, monkeypatch, capsys):
    pytest.importorskip("trackers", reason=NO_TRACKERS)
    text = (ROOT / "docs/examples/switch_from_supervision.py").read_text("utf-8")
    assert text.count("geomkit") == 1
    frames = []
    for name in ("supervision", "geomkit.supervision"):
        script = tmp_path / f"{name}.py"
        script.write_text(text.replace("geomkit.supervision", name), "utf-8")
        monkeypatch.setattr(sys, "argv", [str(script), str(tmp_path / name)])
        assert runpy.run_path(str(script))["sv"].__name__ == name
        assert "At most 3 in the zone; 3 crossed the line" in capsys.readouterr().out
        frames.append([path.read_bytes() for path in sorted(tmp_path.glob(f"{name}/frames/*"))])
    assert frames[0] == frames[1] and len(set(frames[0])) > 30


@pytest.mark.parametrize(
    ("joint", "ours", "theirs"),
    [(sv, gk, supervision), (sv.metrics, gk.metrics, supervision.metrics)],
)
def test_each_name_comes_from_geomkit_if_it_can(joint, ours, theirs):
    assert set(dir(joint)) >= set(joint.__all__) == {*ours.__all__, *theirs.__all__}
    for name in set(joint.__all__) - {"metrics"}:
        item, other = getattr(joint, name), getattr(theirs, name, None)
        is_enum = isinstance(other, type) and issubclass(other, Enum)
        if name in ("Detections", "ConfusionMatrix", "InferenceSlicer"):
            assert issubclass(item, getattr(ours, name))
        elif is_enum or name in ("Point", "Rect", "CompactMask", "config"):
            assert item is other, name
        else:
            source = getattr(ours if name in ours.__all__ else theirs, name)
            assert inspect.unwrap(item) is inspect.unwrap(source), name
    with pytest.raises(AttributeError, match="BoxAnotator"):
        joint.BoxAnotator  # noqa: B018


def test_the_ways_to_import():
    from geomkit.supervision import BoxAnnotator
    from geomkit.supervision.metrics import MeanAveragePrecision

    assert BoxAnnotator is supervision.BoxAnnotator
    assert MeanAveragePrecision is gk.metrics.MeanAveragePrecision
    assert sv.draw.color.Color is sv.Color and sv.metrics.core is supervision.metrics.core
    assert sv.__version__ == supervision.__version__


# What each method that returns detections is called with.
CALLS = {
    "empty": lambda d: (),
    "from_arrays": lambda d: (d.xyxy,),
    "from_oriented_boxes": lambda d: (gk.xyxy_to_polygons(d.xyxy),),
    "from_polygons": lambda d: (gk.xyxy_to_polygons(d.xyxy),),
    "from_ultralytics": lambda d: (type("Result", (), {"names": {}, "boxes": None}),),
    "from_inference": lambda d: ({"predictions": []},),
    "from_transformers": lambda d: ({"boxes": [], "scores": [], "labels": []},),
    "merge": lambda d: ([d, supervision.Detections(**vars(d))],),
    "fuse": lambda d: (d, d),
    "select": lambda d: (slice(2),),
    "remap_classes": lambda d: (["bus"],),
    "to_compact_masks": lambda d: (),
    "to_geometry": lambda d: ("polygons",),
    "simplify": lambda d: (),
    "complement": lambda d: ((160, 120),),
    "translate": lambda d: ((1, 2),),
    "transform": lambda d: (np.eye(3),),
    "with_nms": lambda d: (),
    "with_nmm": lambda d: (),
    "with_soft_nms": lambda d: (),
    "with_fusion": lambda d: (),
}
CANVAS = {"resolution_wh": (160, 120)}
KEYWORDS = {"translate": CANVAS, "transform": CANVAS, "simplify": {"tolerance": 1}}


def test_every_method_that_returns_detections_is_tried():
    methods = inspect.getmembers(gk.Detections, inspect.isroutine)
    returned = {n: str(f.__annotations__.get("return")) for n, f in methods if n[0] != "_"}
    assert {n for n, kind in returned.items() if "Self" in kind or "Detections" in kind} == {*CALLS}


@pytest.mark.parametrize("rows", [0, 6])
@pytest.mark.parametrize("kind", KINDS)
def test_detections_stay_of_both_classes(kind, rows):
    found = detect(sv, kind, 0)[:rows]
    results = {"merge_tiles": sv.merge_tiles([found], [[0, 0, 160, 120]])}
    results["pickle"] = pickle.loads(pickle.dumps(found))
    theirs = supervision.Detections(**vars(found))
    results["slicer"] = sv.InferenceSlicer(lambda _: theirs)(np.zeros((120, 160)))
    results["undo"] = sv.Letterbox((160, 120), (160, 120)).undo(found)
    anchors = np.array([[50], [50], [20], [20], [0.9]])
    results["decode"] = sv.decode_yolo(anchors, sv.Letterbox((160, 120), (160, 160)), task="detect")
    for name, arguments in CALLS.items():
        results[name] = getattr(found, name)(*arguments(found), **KEYWORDS.get(name, {}))
    for name, result in results.items():
        assert type(result) is sv.Detections, name
        assert supervision.Detections(**vars(result)) == result, name
    assert isinstance(found, gk.Detections) and isinstance(found, supervision.Detections)


@pytest.mark.parametrize("side", [3, 30, 300])
def test_compact_masks_keep_their_pixels_and_crops_both_ways(side):
    rng = np.random.default_rng(0)
    crops = [rng.random((side, side - 1)) < share for share in (0, 0.1, 0.5, 0.9, 1)]
    places = np.array([[0, 0], [1, 0], [2, 0], [3, 0], [4, 0]])
    for canvas, offsets in (((side, side + 3), places), ((side + 4, side + 3), places[:, [0, 0]])):
        ours, theirs = (lib.CompactMask.from_crops(crops, offsets, canvas) for lib in (gk, sv))
        found = sv.Detections(np.zeros((5, 4)), ours)
        assert found.to_compact_masks() is found
        held = found.mask
        read = gk.Detections(np.zeros((5, 4)), theirs).to_compact_masks().mask
        assert type(held) is supervision.CompactMask and type(read) is gk.CompactMask
        for masks in (held, read):
            assert (masks.to_dense() == theirs.to_dense()).all()
            assert (masks.bbox_xyxy == theirs.bbox_xyxy).all()
            assert masks.to_coco_rle() == theirs.to_coco_rle()


def test_supervisions_own_detections_count_as_instances():
    class Mine(sv.Detections):
        pass

    theirs = supervision.Detections.empty()
    assert isinstance(theirs, sv.Detections) and isinstance(Mine.empty(), Mine)
    assert not isinstance(theirs, Mine | gk.Detections)
    assert not isinstance(gk.Detections.empty(), sv.Detections)


def test_enums_and_points_pass_both_ways():
    found, centre = detect(sv, "boxes", 0), gk.get_polygon_center([[0, 0], [4, 0], [4, 2], [0, 2]])
    assert centre == sv.Point(2, 1) == centre != sv.Point(1, 2)
    assert gk.Vector(sv.Point(2, 5), centre).magnitude == 4
    assert sv.OverlapMetric.from_value(sv.OverlapMetric.IOS) == gk.OverlapMetric.IOS
    ours, theirs = (found.get_anchors_coordinates(lib.Position.CENTER) for lib in (gk, sv))
    assert (ours == theirs).all()


def test_plain_geomkit_names_the_module():
    for attempt in (lambda: gk.BoxAnnotator, lambda: gk.Detections.from_sam):
        with pytest.raises(AttributeError, match=r"import geomkit\.supervision as sv"):
            attempt()


def test_without_supervision_it_names_the_extra():
    code = "import sys; sys.modules['supervision'] = None; import geomkit.supervision"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "extra `supervision`" in printed.splitlines()[-1]
