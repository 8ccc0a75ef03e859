"""What the writers write: against the readers, shapely, pycocotools and supervision."""

import contextlib
import hashlib
import io
import json
import pickle
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD
from geomkit.labels import (
    Labels,
    WriteReport,
    read_coco,
    read_dota,
    read_yolo,
    write_coco,
    write_dota,
    write_yolo,
)
from tests.support.public_data import data_file

SIZE = (100, 80)
CLASSES = {2: "cat", 5: "storage tank", 9: "caf\u00e9"}
KINDS = ["boxes", "obb", "polygons", "masks"]
SQUARE, HOLE = [[10, 10], [50, 10], [50, 50], [10, 50]], [[20, 20], [30, 20], [30, 30], [20, 30]]
FRAME = shapely.box(0, 0, *SIZE)


def sample(name="instances"):
    return data_file(f"coco_val2014_100/{name}.json")


def scene(seed, kind, scored=False, offset=(0, 0), size=SIZE):
    """Three images whose shapes have holes and parts that overlap, and leave the image.

    The numbers are whole hundredths, and so the same on every platform.
    """
    rng = np.random.RandomState(seed)
    star = np.array([[3, 0], [2, 2], [0, 3], [-2, 2], [-3, 0], [-2, -2], [0, -3], [2, -2]])

    def part(centre):
        outer = centre + star * rng.randint(300, 800, (8, 1))
        rings = [outer, centre + star[::2] * 150][: rng.randint(1, 3)]
        return [ring / 100 + offset for ring in (rings if rng.randint(2) else [outer[::-1]])]

    images = {}
    for key in ("a", "b.v2", 7):
        centres = rng.randint(0, 9000, (rng.randint(0, 5), 2))
        labels = {"class_id": rng.choice(list(CLASSES), len(centres))}
        if scored:
            labels["confidence"] = rng.randint(0, 1000, len(centres)) / 999
        shapes = [
            [part(centre + rng.randint(-2000, 2000, 2)) for _ in range(rng.randint(1, 4))]
            for centre in centres
        ]
        image = gk.Detections.from_polygons(shapes, **labels)
        if kind == "obb":
            corners = np.reshape([shape[0][0][::2] for shape in shapes], (-1, 4, 2))
            image = gk.Detections.from_oriented_boxes(corners, **labels)
        images[key] = image.to_geometry(kind, resolution_wh=size)
    return Labels(images, CLASSES, resolution_wh=size)


def regions(image):
    """Return what each row covers, by shapely alone."""
    if POLYGON_DATA_FIELD in image.data:
        return [
            shapely.union_all([filled(part) for part in shape])
            for shape in image[POLYGON_DATA_FIELD]
        ]
    if image.mask is not None:
        pixels = (np.nonzero(mask) for mask in image.mask)
        return [shapely.union_all(shapely.box(x, y, x + 1, y + 1)) for y, x in pixels]
    if "xyxyxyxy" in image.data:
        return list(shapely.polygons(image["xyxyxyxy"]))
    return list(shapely.box(*image.xyxy.T))


def filled(part):
    """By the even-odd rule, where geomkit has the winding rule."""
    return shapely.make_valid(shapely.Polygon(part[0], part[1:]), method="linework")


def iou(a, b):
    return a.intersection(b).area / a.union(b).area if a.area or b.area else 1


def both(labels, report, back, name=str):
    """Yield each written row and the one that was read back. Check that none is missing."""
    every = [(key, row) for key in labels for row in range(len(labels[key]))]
    assert sorted(map(str, report.rows + [row[:2] for row in report.left_out])) == sorted(
        map(str, every)
    )
    assert report.written == len(report.iou) == sum(map(len, back.values()))
    for key in labels:
        if rows := [row for own, row in report.rows if own == key]:
            yield labels[key][rows], back[name(key)]


def lines(path):
    return path.read_bytes().decode().splitlines()


def one(image, **settings):
    return Labels({"a": image}, resolution_wh=SIZE, **settings)


def polygons(*shapes, **fields):
    return gk.Detections.from_polygons(shapes, class_id=[0] * len(shapes), **fields)


def boxes(*xyxy, **fields):
    return gk.Detections.from_arrays(xyxy, **{"class_id": [0] * len(xyxy)} | fields)


seeds = st.integers(0, 2**31 - 1)


@given(seeds, st.sampled_from(KINDS), st.sampled_from([None, *KINDS]), st.booleans())
def test_coco_reads_back_with_the_reported_loss(seed, kind, target, scored):
    labels = scene(seed, kind, scored)
    with tempfile.TemporaryDirectory() as folder:
        report = write_coco(labels, Path(folder, "a.json"), target=target)
        back = read_coco(Path(folder, "a.json"), like=labels, classes=CLASSES)
    assert back.classes == labels.classes and back.resolution_wh == labels.resolution_wh
    assert not report.left_out
    measured = []
    for before, after in both(labels, report, back, lambda key: key):
        assert after.class_id.tolist() == before.class_id.tolist()
        assert not scored or after.confidence.tolist() == before.confidence.tolist()
        if target != "obb":
            np.testing.assert_allclose(after.xyxy, before.xyxy, rtol=1e-15, atol=1e-14)
        measured += map(iou, regions(before), regions(after))
    np.testing.assert_allclose(report.iou, measured, atol=1e-9)
    if target in (None, kind) and kind != "polygons":
        assert (report.iou == 1).all()


@given(seeds, st.sampled_from(KINDS), st.sampled_from([None, "boxes", "obb"]), st.booleans())
def test_dota_reads_back_with_the_reported_loss(seed, kind, target, scored):
    labels = scene(seed, kind, scored)
    with tempfile.TemporaryDirectory() as folder:
        report = write_dota(labels, folder, target=target)
        back = read_dota(folder, like=labels)
    assert all(reason == "no area" for *_, reason in report.left_out)
    losses = iter(report.iou)
    for before, after in both(labels, report, back, lambda key: key):
        order = np.argsort(before.class_id, kind="stable") if scored else np.arange(len(before))
        reported = np.array([next(losses) for _ in order])[order]
        before = before[order]
        if scored:  # the files come by name
            after = after[np.argsort(after.class_id, kind="stable")]
            assert after.confidence.tolist() == before.confidence.tolist()
        assert after.class_id.tolist() == before.class_id.tolist()
        for old, new, loss in zip(regions(before), regions(after), reported, strict=True):
            assert iou(old, new) == pytest.approx(loss, abs=1e-9)
            if target != "boxes" and kind in ("polygons", "masks"):
                assert new.area == pytest.approx(old.minimum_rotated_rectangle.area, rel=1e-6)
        if kind == "obb" and target != "boxes":
            assert after["xyxyxyxy"].tolist() == before["xyxyxyxy"].tolist()


@given(seeds, st.sampled_from(KINDS), st.sampled_from(["detect", "obb"]), st.booleans())
def test_yolo_boxes_read_back_with_the_reported_loss(seed, kind, task, scored):
    labels = scene(seed, kind, scored)
    with tempfile.TemporaryDirectory() as folder:
        report = write_yolo(labels, folder, task=task)
        back = quietly(read_yolo, folder, task=task, resolution_wh=SIZE)
    assert list(back.classes.values()) == list(CLASSES.values()) and len(back) == 3
    measured, leave = [], []
    for before, after in both(labels, report, back):
        assert after["class_name"].tolist() == [CLASSES[each] for each in before.class_id]
        assert not scored or after.confidence.tolist() == before.confidence.tolist()
        if task == "detect":
            np.testing.assert_allclose(after.xyxy, before.xyxy.clip(0, SIZE * 2), atol=1e-8)
        measured += map(iou, regions(before), regions(after))
        leave += [not FRAME.buffer(1e-7).covers(new) for new in regions(after)]
    np.testing.assert_allclose(report.iou, measured, atol=1e-9)
    assert report.outside == [row for row, does in zip(report.rows, leave, strict=True) if does]


def quietly(read, *arguments, **settings):
    """Readers warn of a set in which many rectangles leave the image."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* far outside")
        return read(*arguments, **settings)


@given(seeds, st.sampled_from(KINDS), st.sampled_from([1, 0.95, 0.7]), st.booleans())
def test_yolo_segments_keep_the_bound_and_fill_alike_by_both_rules(seed, kind, min_iou, scored):
    labels = scene(seed, kind, scored)
    with tempfile.TemporaryDirectory() as folder:
        report = write_yolo(labels, folder, task="segment", min_iou=min_iou)
        back = read_yolo(folder, task="segment", resolution_wh=SIZE)
    assert not report.outside
    for key, row, _ in report.left_out:
        assert regions(labels[key])[row].intersection(FRAME).area == 0
    x, y = np.random.default_rng(0).uniform(0, SIZE, (2000, 2)).T
    losses = iter(report.iou)
    for before, after in both(labels, report, back):
        assert not scored or after.confidence.tolist() == before.confidence.tolist()
        for old, [[ring]] in zip(regions(before), after[POLYGON_DATA_FIELD], strict=True):
            assert set(winding_numbers(ring, x, y)) - {0} in (set(), {1}, {-1})
            new = shapely.make_valid(shapely.Polygon(ring), method="structure")
            assert iou(old, new) == pytest.approx(loss := next(losses), abs=1e-7)
            clipped = old.intersection(FRAME).area / old.area
            assert loss >= (min_iou if clipped > min_iou + 1e-6 else clipped - 1e-5)


def winding_numbers(ring, x, y):
    (x0, y0), (x1, y1) = ring.T[:, :, None], np.roll(ring, -1, axis=0).T[:, :, None]
    side = (x1 - x0) * (y - y0) - (y1 - y0) * (x - x0)
    up, down = (y0 <= y) & (y < y1) & (side > 0), (y1 <= y) & (y < y0) & (side < 0)
    return (up.sum(axis=0) - down.sum(axis=0)).tolist()


def twelve_figures(instances, results, kind):
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(instances))
        run = COCOeval(truth, truth.loadRes(str(results)), kind)
        run.evaluate(), run.accumulate(), run.summarize()
    return run.stats.tolist()


@pytest.mark.parametrize("kind", ["bbox", "segm"])
def test_pycocotools_scores_our_copy_as_the_original(tmp_path, kind):
    truth = read_coco(sample())
    found = read_coco(sample(f"{kind}_results"), like=truth)
    expected = twelve_figures(sample(), sample(f"{kind}_results"), kind)
    for name, copy in [("read", lambda own: own), ("mapped", lambda own: own.map(lambda d: d))]:
        paths = tmp_path / f"{name}.json", tmp_path / f"{name}_results.json"
        for labels, path in zip((truth, found), paths, strict=True):
            report = write_coco(copy(labels), path)
            assert not report.left_out and (report.iou == 1).all()
        assert twelve_figures(*paths, kind) == expected


def test_the_coco_sample_keeps_its_numbers(tmp_path, coco):
    write_coco(read_coco(sample()), tmp_path / "copy.json")
    written = json.loads((tmp_path / "copy.json").read_bytes())["annotations"]
    originals = [row for image in sorted(coco.imgs) for row in coco.imgToAnns[image]]
    assert written == originals


def test_no_object_of_the_sample_ends_under_the_bound(tmp_path, coco):
    report = write_yolo(read_coco(sample()), tmp_path, task="segment", min_iou=0.95)
    assert report.written == 830 and [reason for *_, reason in report.left_out] == ["crowd"] * 9
    names, measured, before, after = lines(tmp_path / "classes.txt"), [], 0, 0
    for key in sorted(coco.imgs):
        image = coco.imgs[key]
        objects = [row for row in coco.imgToAnns[key] if not row["iscrowd"]]
        own = lines((tmp_path / image["file_name"]).with_suffix(".txt"))
        for line, row in zip(own, objects, strict=True):
            number, *ring = line.split()
            assert names[int(number)] == coco.cats[row["category_id"]]["name"]
            ring = np.array(ring, float).reshape(-1, 2) * [image["width"], image["height"]]
            parts = [shapely.Polygon(np.reshape(part, (-1, 2))) for part in row["segmentation"]]
            old = shapely.union_all(shapely.make_valid(parts, method="structure"))
            measured.append(iou(old, shapely.make_valid(shapely.Polygon(ring), method="structure")))
            before, after = before + sum(map(len, row["segmentation"])), after + ring.size
    np.testing.assert_allclose(report.iou, measured, atol=1e-7)
    assert report.iou.min() >= 0.95 and after < 0.55 * before


def with_images(labels, folder):
    """Return the set with file names, after writing a blank image for each."""
    import cv2

    folder.mkdir()
    names = {key: f"{key}.png" for key in labels}
    for name in names.values():
        cv2.imwrite(str(folder / name), np.zeros((SIZE[1], SIZE[0], 3), np.uint8))
    return Labels(labels, labels.classes, resolution_wh=SIZE, file_names=names)


@pytest.mark.parametrize("kind", KINDS)
def test_supervision_loads_our_coco(tmp_path, kind):
    import supervision as sv

    labels = with_images(scene(22, kind), tmp_path / "images")
    write_coco(labels, tmp_path / "a.json")
    loaded = sv.DetectionDataset.from_coco(
        str(tmp_path / "images"), str(tmp_path / "a.json"), mask_rasterizer="pycocotools"
    )
    assert loaded.classes == list(CLASSES.values())
    for key, name in labels.file_names.items():
        ours, theirs = labels[key], loaded.annotations[str(tmp_path / "images" / name)]
        np.testing.assert_allclose(theirs.xyxy, ours.xyxy, atol=1e-4)
        assert [loaded.classes[k] for k in theirs.class_id] == [CLASSES[k] for k in ours.class_id]
        if kind != "boxes":
            masks = ours.to_geometry("masks", resolution_wh=SIZE).mask
            assert np.array_equal(theirs.mask, masks)


@pytest.mark.parametrize("task", ["detect", "obb", "segment"])
def test_supervision_loads_our_yolo(tmp_path, task):
    import supervision as sv

    labels = with_images(scene(22, "polygons"), tmp_path / "images")
    write_yolo(labels, tmp_path / "labels", task=task)
    (tmp_path / "data.yaml").write_text("names: [a, b, c]")
    paths = (str(tmp_path / name) for name in ("images", "labels", "data.yaml"))
    loaded = sv.DetectionDataset.from_yolo(*paths, is_obb=task == "obb")
    back = quietly(read_yolo, tmp_path / "labels", task=task, resolution_wh=SIZE)
    assert sum(map(len, back.values())) > 3
    for key, ours in back.items():
        theirs = loaded.annotations[str(tmp_path / "images" / f"{key}.png")]
        np.testing.assert_allclose(theirs.xyxy, ours.xyxy, atol=1e-4)
        assert theirs.class_id.tolist() == ours.class_id.tolist()


def test_the_bytes_are_the_same_on_every_platform(tmp_path):
    """The digest is that of Linux, on either backend. It changes only if the formats do."""
    for kind in KINDS:
        for scored in (False, True):
            labels, folder = scene(22, kind, scored), tmp_path / f"{kind}-{scored}"
            for target in (None, *KINDS):
                write_coco(labels, folder / f"{target}.json", target=target)
            write_dota(labels, folder / "dota")
            for task in ("detect", "obb"):
                write_yolo(labels, folder / task, task=task)
            write_yolo(labels, folder / "segment", task="segment", min_iou=0.9)
    found = {path.relative_to(tmp_path).as_posix(): path for path in tmp_path.rglob("*.*")}
    digest = hashlib.sha256()
    for name in sorted(found):
        digest.update(name.encode() + found[name].read_bytes())
    assert digest.hexdigest()[:16] == "344d2466568617d5"


def test_an_image_is_written_alike_wherever_it_falls_in_a_large_set(tmp_path):
    """Six copies of the sample are more than the writers take at once."""
    instances, copies = json.loads(sample().read_bytes()), range(6)
    for name, key in (("images", "id"), ("annotations", "image_id")):
        rows = instances[name]
        instances[name] = [row | {key: row[key] + k * 10**6} for k in copies for row in rows]
    for image in instances["images"]:
        image["file_name"] = f"{image['id']:07}.jpg"
    labels = read_coco(instances)
    reports = [
        write_coco(labels, tmp_path / "a.json", target="polygons"),
        write_dota(labels, tmp_path / "dota"),
        write_yolo(labels, tmp_path / "yolo", task="segment", min_iou=0.9),
    ]
    rows = json.loads((tmp_path / "a.json").read_bytes())["annotations"]
    texts = [sorted((tmp_path / name).glob("[0-9]*.txt")) for name in ("dota", "yolo")]
    for written in (
        [row["segmentation"] for row in rows],
        *([path.read_bytes() for path in paths] for paths in texts),
        *(report.iou.tolist() for report in reports),
    ):
        assert written and written == written[: len(written) // 6] * 6


def test_map_coordinates_keep_their_digits(tmp_path):
    offset, size = (500_000.123, 4_000_000.456), (600_000, 5_000_000)
    quads = scene(22, "obb", offset=offset, size=size)
    write_dota(quads, tmp_path / "dota")
    write_yolo(quads, tmp_path / "yolo", task="obb")
    expected = quads["a"]["xyxyxyxy"]
    assert read_dota(tmp_path / "dota")["a"]["xyxyxyxy"].tolist() == expected.tolist()
    back = read_yolo(tmp_path / "yolo", task="obb", resolution_wh=size)
    np.testing.assert_allclose(back["a"]["xyxyxyxy"], expected, atol=1e-8, rtol=0)

    # No mask can be that large, so a hole is joined to its outer ring.
    holed = polygons(np.add([SQUARE, HOLE], offset))
    assert write_coco({1: holed}, tmp_path / "a.json").iou == pytest.approx([1])
    [[ring]] = read_coco(tmp_path / "a.json")[1][POLYGON_DATA_FIELD][0]
    assert set(map(tuple, ring)) == set(map(tuple, np.add(SQUARE + HOLE, offset)))
    assert gk.polygon_area(ring) == pytest.approx(1500)


def test_normalised_yolo_stays_as_it_was_and_has_no_pixels(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.txt").write_bytes(line := b"2 0.123456 0.7 0.2 0.000123456789\n")
    labels = read_yolo(tmp_path / "in", task="detect")
    write_yolo(labels, tmp_path / "out", task="detect")
    assert (tmp_path / "out/a.txt").read_bytes() == line
    assert lines(tmp_path / "out/classes.txt") == ["0", "1", "2"]
    for write in (write_coco, write_dota):
        with pytest.raises(ValueError, match=r"normalised.*resolution_wh"):
            write(labels, tmp_path / "other")


def test_a_set_that_is_built_of_another_keeps_what_that_knows(tmp_path):
    named = Labels({1: boxes([0, 0, 5, 5]), 2: boxes([0, 0, 5, 5])}, file_names={1: "dock.jpg"})
    sized = Labels(named, ["ship"], resolution_wh=(10, 10), file_names={2: "sea.jpg"})
    write_yolo(Labels(sized, ["boat"]), tmp_path / "out", task="detect")
    for name in ("dock", "sea"):
        assert lines(tmp_path / f"out/{name}.txt") == ["0 0.25 0.25 0.5 0.5"]

    normalised = read_yolo(tmp_path / "out", task="detect")
    with pytest.raises(ValueError, match=r"normalised.*`resolution_wh` to `read_yolo`"):
        Labels(normalised, resolution_wh=(10, 10))
    write_yolo(Labels(normalised, ["barge"]), tmp_path / "again", task="detect")
    assert lines(tmp_path / "again/dock.txt") == ["0 0.25 0.25 0.5 0.5"]


def test_rectangles_are_not_fitted_to_normalised_rings(tmp_path):
    (tmp_path / "a.txt").write_text("0 .1 .2 .2 .1 .9 .8 .8 .9 .4 .6")
    with pytest.raises(ValueError, match=r"normalised.*rectangle.*resolution_wh"):
        write_yolo(read_yolo(tmp_path, task="segment"), tmp_path / "out", task="obb")
    (tmp_path / "a.txt").write_text("0 0.1 0.2 0.2 0.1 0.9 0.8 0.8 0.9")
    write_yolo(read_yolo(tmp_path, task="segment"), tmp_path / "out", task="obb")
    assert lines(tmp_path / "out/a.txt") == lines(tmp_path / "a.txt")


def test_holes_become_run_lengths_and_crowds_areas_and_flags_stay(tmp_path):
    data = {"iscrowd": np.array([0, 1, 0]), "area": np.array([1.5, 2, 3]), "ignore": [0, 0, 1]}
    labels = one(polygons([SQUARE, HOLE], [SQUARE, HOLE], [[SQUARE], [HOLE[:2]]], data=data))
    write_coco(labels, tmp_path / "a.json")
    holed, crowd, plain = rows = json.loads((tmp_path / "a.json").read_bytes())["annotations"]
    assert [(row["area"], row["iscrowd"]) for row in rows] == [(1.5, 0), (2, 1), (3, 0)]
    assert gk.rle_to_mask(holed["segmentation"]).sum() == 1500
    assert sum(crowd["segmentation"]["counts"][1::2]) == 1500
    assert plain["segmentation"] == [np.ravel(SQUARE).tolist()] and plain["ignore"] == 1
    write_dota(labels, tmp_path / "dota")
    assert [line[-1] for line in lines(tmp_path / "dota/a.txt")] == ["0", "1", "1"]
    write_dota(one(boxes([0, 0, 1, 1], data={"difficult": [2]})), tmp_path / "hard")
    assert lines(tmp_path / "hard/a.txt") == ["0.0 0.0 1.0 0.0 1.0 1.0 0.0 1.0 0 1"]


def test_ids_that_were_text_stay_text(tmp_path):
    images = [{"id": "9"}, {"id": "10"}]
    write_coco(read_coco({"images": images}), tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_bytes())["images"] == images


def test_dota_results_have_a_file_for_every_class(tmp_path):
    found = one(boxes([1, 2, 3, 4.5], confidence=[0.25]), classes=["small car", "ship", "SHIP"])
    assert write_dota(found, tmp_path / "2").files == ["Task2_small-car.txt", "Task2_SHIP.txt"]
    assert lines(tmp_path / "2/Task2_small-car.txt") == ["a 0.25 1.0 2.0 3.0 4.5"]
    write_dota(found, tmp_path / "1", target="obb")
    assert lines(tmp_path / "1/Task1_small-car.txt") == ["a 0.25 1.0 2.0 3.0 2.0 3.0 4.5 1.0 4.5"]


def uneven():
    ring = [0, 0, 9, 0, 0, 9]
    rows = [
        {"segmentation": [ring]},
        {"segmentation": [ring], "iscrowd": 1},
        {"bbox": [1, 1, 5, 5], "segmentation": []},
        {},
        {"segmentation": [[0, 0, 5, 0, 9, 0]]},
        {"segmentation": [np.add(ring, 200).tolist()]},
        {"segmentation": [np.subtract(ring, 3).tolist()]},
        {"bbox": [0, 0, 5000, 5]},
    ]
    return read_coco({
        "images": [{"id": 1, "width": 100, "height": 80}],
        "annotations": [row | {"image_id": 1, "category_id": 1} for row in rows],
    })  # fmt: skip


IN_YOLO = {1: "crowd", 3: "no geometry", 4: "no area", 5: "outside the image"}


@pytest.mark.parametrize(
    ("write", "settings", "reasons", "outside"),
    [
        (write_coco, {}, {3: "no geometry"}, [5, 6, 7]),
        (write_coco, {"target": "masks"}, {3: "no geometry"}, []),
        (write_dota, {}, {3: "no geometry", 4: "no area"}, [5, 6, 7]),
        (write_yolo, {"task": "detect"}, IN_YOLO, []),
        (write_yolo, {"task": "obb"}, IN_YOLO, [6]),
        (write_yolo, {"task": "segment"}, IN_YOLO, []),
    ],
)
def test_no_row_is_left_out_in_silence(tmp_path, write, settings, reasons, outside):
    report = write(uneven(), tmp_path / "out", **settings)
    assert report.left_out == [(1, row, reasons[row]) for row in sorted(reasons)]
    assert report.outside == [(1, row) for row in outside]
    assert f"Wrote {8 - len(reasons)} of 8 rows" in str(report)
    assert all(f"Left out, {reason}:" in str(report) for reason in reasons.values())


def test_a_box_that_is_inside_out_has_no_area(tmp_path):
    labels = one(boxes([5, 5, 1, 9], [5, 5, 1, 1]))
    for name, write in enumerate([write_coco, write_dota, partial(write_yolo, task="detect")]):
        assert [why for *_, why in write(labels, tmp_path / str(name)).left_out] == ["no area"] * 2


@pytest.mark.parametrize("write", [write_coco, write_dota])
def test_what_no_reader_would_take_is_left_out(tmp_path, write):
    report = write({"a": boxes([0, 0, 2.0**41, 1])}, tmp_path / "out")
    assert report.left_out == [("a", 0, "out of range")]


@pytest.mark.parametrize("mapping", [{}, {"a": gk.Detections.empty()}])
def test_a_set_without_rows(tmp_path, mapping):
    reports = [
        write_coco(mapping, tmp_path / "a.json"),
        write_dota(mapping, tmp_path / "dota"),
        *(write_yolo(mapping, tmp_path / task, task=task) for task in ("detect", "obb", "segment")),
    ]
    assert all(str(report).startswith("Wrote 0 of 0 rows") for report in reports)
    assert [*read_coco(tmp_path / "a.json").file_names.values()] == [f"{k}.jpg" for k in mapping]
    assert list(read_dota(tmp_path / "dota")) == [*mapping]
    assert list(read_yolo(tmp_path / "obb", task="obb")) == [*mapping]


@pytest.mark.parametrize(
    ("write", "labels", "settings", "message"),
    [
        (write_coco, {1: boxes([0, 0, 2, 2])}, {"target": "masks"}, "Image 1 has no size"),
        (write_coco, {1: boxes([0, 0, 0.5, 1])}, {}, "look normalised"),
        (write_dota, {1: boxes([0, 0, 0.5, 1])}, {}, "look normalised"),
        (write_coco, {}, {"target": "rings"}, "`target`"),
        (write_dota, {}, {"target": "masks"}, "DOTA cannot hold"),
        (write_yolo, {1: boxes([0, 0, 2, 2])}, {"task": "obb"}, "no size.*resolution_wh"),
        (write_yolo, {}, {"task": "pose"}, "`task`"),
        (write_yolo, {}, {"task": "obb", "min_iou": 0.9}, 'only "segment"'),
        (write_yolo, {}, {"task": "segment", "min_iou": 95}, "`min_iou`"),
        (
            write_dota,
            {1: boxes([0, 0, 2, 2], confidence=[80])},
            {},
            r"\[1\]` row 0: the score is 80",
        ),
        (
            write_coco,
            {1: boxes([0, 0, 2, 2], confidence=[1]), 2: boxes([0, 0, 2, 2])},
            {},
            r"\[2\]` row 0 has no score",
        ),
        (
            write_dota,
            {"a": boxes([0, 0, 2, 2], data={"xyxyxyxy": np.full((1, 4, 2), np.nan)})},
            {},
            r"labels\['a'\].data.* row 0",
        ),
    ],
)
def test_bad_input_is_named_and_writes_nothing(tmp_path, write, labels, settings, message):
    with pytest.raises(ValueError, match=message):
        write(labels, tmp_path / "out", **settings)
    assert not list(tmp_path.iterdir())


def test_a_report_pickles_by_public_names(tmp_path):
    report = write_yolo(uneven(), tmp_path, task="obb")
    stored = pickle.dumps(report)
    assert b"geomkit._" not in stored
    copy = pickle.loads(stored)
    assert (str(copy), copy.left_out, copy.files) == (str(report), report.left_out, report.files)
    for damage in ({"iou": np.zeros(1)}, {"keys": None}, {"version": 3}):
        with pytest.raises(ValueError, match="pickled `WriteReport` is damaged"):
            WriteReport.__new__(WriteReport).__setstate__(report.__getstate__() | damage)
