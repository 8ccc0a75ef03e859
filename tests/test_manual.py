"""The site, the pictures, and what the manual says of supervision."""

import inspect
import re
import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import supervision as sv
import supervision.metrics

import geomkit as gk
from tests.support import random_input
from tests.support.public_data import ROOT
from tests.test_package import PUBLIC


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("mkdocstrings", reason="the `docs` extra is not installed")
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return folder


def public_paths(module):
    """Every name of a module, and each member that geomkit gives its classes."""
    for name in module.__all__:
        yield f"{module.__name__}.{name}"
        for base in getattr(getattr(module, name), "__mro__", ()):
            if base.__module__.startswith("geomkit"):
                members = (member for member in vars(base) if not member.startswith("_"))
                yield from (f"{module.__name__}.{name}.{member}" for member in members)


@pytest.mark.parametrize("module", PUBLIC)
def test_the_reference_has_every_public_name_and_no_other(site, module):
    page = (site / "reference" / module / "index.html").read_text("utf-8")
    shown, module = (
        re.findall(r'<h\d id="(geomkit[\w.]+)"', page),
        import_module(f"geomkit.{module}"),
    )
    assert set(public_paths(module)) - set(shown) == set()
    assert {path.split(".")[2] for path in shown[1:]} == set(module.__all__)


def test_the_site_starts_with_the_readme_and_can_be_searched(site):
    headings = re.findall(r"^## ([\w ]+)$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert re.findall(r"<h2 [^>]*>([\w ]+)<", (site / "index.html").read_text("utf-8")) == headings
    assert "#geomkit.iou.box_iou" in (site / "search/search_index.json").read_text("utf-8")


def test_the_site_loads_nothing_from_elsewhere(site):
    remote = (
        r"""(<(?!a )\w+ [^>]*(src|href)=|url\(|@import )["']?(https?:)?//|md-component="source"""
    )
    for path in [*site.rglob("*.html"), *site.rglob("*.css")]:
        assert not re.search(remote, path.read_text("utf-8")), path


ANNOTATORS = [
    kind
    for name in dir(sv)
    if name.endswith("Annotator")
    and list(inspect.signature((kind := getattr(sv, name)).annotate).parameters)[2:3]
    == ["detections"]
    and name != "IconAnnotator"  # it draws nothing without files
]


@pytest.fixture(params=["dense", "compact"])
def twins(request):
    """The same rows in geomkit's class and in supervision's."""
    fields = random_input.fields(np.random.default_rng(0), 5, "both")
    ours = gk.Detections(**fields)
    return ours.to_compact_masks() if request.param == "compact" else ours, sv.Detections(**fields)


def test_supervisions_annotators_draw_ours_alike(twins):
    image = np.random.default_rng(0).integers(0, 256, (61, 70, 3), np.uint8)
    assert len(ANNOTATORS) > 20
    for kind in ANNOTATORS:
        ours, theirs = (kind().annotate(image.copy(), found) for found in twins)
        assert np.array_equal(ours, theirs), kind


def test_supervisions_zones_count_ours_alike(twins):
    def triggered(found):
        line = sv.LineZone(sv.Point(-500, 150), sv.Point(500, 150))
        moved = type(found)(found.xyxy + [0, 300, 0, 300], tracker_id=found.tracker_id)
        line.trigger(found)
        zone = sv.PolygonZone(np.array([[0, 0], [50, 0], [50, 140], [0, 140]]))
        return np.vstack([zone.trigger(found), np.any(line.trigger(moved), axis=0)])

    ours, theirs = map(triggered, twins)
    assert ours.any(axis=1).all() and np.array_equal(ours, theirs)


@pytest.mark.parametrize("kind", [sv.CSVSink, sv.JSONSink])
def test_supervisions_sinks_write_ours_alike(twins, kind, tmp_path):
    for name, found in zip(("ours", "theirs"), twins, strict=True):
        with kind(str(tmp_path / name)) as sink:
            sink.append(found)
    assert "n4" in (written := (tmp_path / "ours").read_text())
    assert written == (tmp_path / "theirs").read_text()


@pytest.mark.parametrize("target", sv.metrics.MetricTarget)
@pytest.mark.parametrize("name", ["F1Score", "MeanAverageRecall", "MeanAveragePrecision"])
def test_supervisions_metrics_score_ours_alike(twins, name, target):
    def score(found):
        metric = getattr(sv.metrics, name)(metric_target=target)
        return str(metric.update(found[1:], found[:3]).compute())

    ours, theirs = twins
    is_compact = isinstance(ours.mask, gk.CompactMask)
    if is_compact and (name, target.name) == ("MeanAveragePrecision", "MASKS"):
        with pytest.raises(AttributeError):
            score(ours)
        masks = ours.mask.to_coco_rle(), ours.mask.bbox_xyxy, ours.mask.image_shape
        ours = sv.Detections(**{**vars(ours), "mask": sv.CompactMask.from_coco_rle(*masks)})
    assert score(ours) == score(theirs)
