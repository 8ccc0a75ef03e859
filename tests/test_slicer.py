import pickle
import threading
import time
import traceback
import weakref

import numpy as np
import pytest
import supervision as sv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import geomkit as gk
from tests.support import random_input
from tests.support.same_results import assert_same
from tests.support.sliced_scenes import cars, coordinates, detector

IMAGE = np.random.default_rng(0).integers(0, 255, (50, 100, 3), np.uint8)


def one(tile=None, **more):
    return gk.Detections.from_arrays([[1, 2, 5, 6]], confidence=[0.5], class_id=[0], **more)


def printed(caught):
    return "".join(traceback.format_exception_only(caught.type, caught.value))


@pytest.mark.parametrize("overlap_filter", sv.OverlapFilter)
@given(
    random_input.rngs,
    st.sampled_from(["boxes", "obb", "masks"]),
    st.sampled_from([0, 12, (0, 20)]),
    st.sampled_from(["IOU", "IOS"]),
    st.booleans(),
)
def test_a_named_filter_gives_supervisions_result(
    overlap_filter, rng, geometry, overlap, metric, compact
):
    image, seed = coordinates(*rng.integers(30, 90, 2)), rng.integers(99)

    def callback(tile):
        own = np.random.default_rng([seed, *tile[0, 0]])
        count, size = own.integers(4), np.array(tile.shape[1::-1])
        corners = (own.uniform(0.2, 0.8, (count, 1, 2)) + own.uniform(0.1, 0.2, (count, 1, 1)) * [
            [-1, 0], [0, -1], [1, 0], [0, 1]]) * size  # fmt: skip
        found = sv.Detections(gk.xyxyxyxy_to_xyxy(corners), None, own.random(count))
        found.class_id = own.integers(0, 2, count) if seed % 4 else None
        if geometry == "obb":
            found["xyxyxyxy"] = corners
        if geometry == "masks":
            found.mask = gk.xyxy_to_mask(found.xyxy, size)
        return found

    arguments = callback, (40, 30), overlap, overlap_filter, 0.2137, metric, 1, compact
    ours, theirs = (library.InferenceSlicer(*arguments)(image) for library in (gk, sv))
    assert_same(ours, theirs)
    assert isinstance(ours.mask, np.ndarray) == isinstance(theirs.mask, np.ndarray)


@pytest.mark.parametrize("geometry", ["boxes", "obb", "polygons", "masks"])
def test_by_default_each_object_comes_once_and_whole(geometry):
    size, truth = (700, 500), cars(30, (700, 500))
    detect = detector(gk, truth, rotated=geometry != "boxes")

    def callback(tile):
        found = detect(tile).to_geometry(geometry, resolution_wh=tile.shape[1::-1])
        return gk.Detections.merge([found, found])

    found = gk.InferenceSlicer(callback, 256, 80)(coordinates(*size))
    expected = gk.Detections.from_oriented_boxes(truth).to_geometry(geometry, resolution_wh=size)
    pairs, *rest = gk.match_detections(found, expected, 0.97, True, metric_target=geometry)
    assert (len(pairs), *map(len, rest)) == (30, 0, 0)


def test_masks_stay_compact_until_the_end():
    def callback(tile):
        return one(mask=gk.CompactMask.from_crops([np.ones((4, 4))], [[1, 2]], tile.shape))

    scene = np.broadcast_to(np.uint8(0), (100_000, 100_000))  # too large for one dense mask
    found = gk.InferenceSlicer(callback, 20_000, 0)(scene)
    assert found.mask.shape == (25, 100_000, 100_000) and (found.area == 16).all()


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
@pytest.mark.parametrize("workers", [1, 3])
def test_pillow_images_and_rasters_give_the_same_tiles(workers):
    rasterio = pytest.importorskip("rasterio", reason="rasterio is optional, and not installed")

    def tiles(image):
        def callback(tile):
            return one(data={"pixels": np.array(tile)[None], "type": [type(tile)]})

        return gk.InferenceSlicer(callback, 30, 5, thread_workers=workers)(image)

    windows = gk.tile_windows((100, 50), (30, 30), (5, 5))
    expected = [IMAGE[y1:y2, x1:x2] for x1, y1, x2, y2 in windows]
    layout = {"width": 100, "height": 50, "count": 3, "dtype": "uint8"}
    with rasterio.MemoryFile() as file, file.open(driver="GTiff", **layout) as raster:
        raster.write(IMAGE.transpose(2, 0, 1))
        for image in (IMAGE, Image.fromarray(IMAGE), raster):
            found = tiles(image)
            assert np.array_equal(found["pixels"], expected)
            assert {*found["type"]} == {np.ndarray if image is raster else type(image)}


@pytest.mark.parametrize(("workers", "batch_size"), [(1, 3), (4, 1), (4, 3), (2, 99)])
def test_batches_and_threads_keep_the_order(workers, batch_size):
    calls = []

    def callback(given):
        batch = given if batch_size > 1 else [given]
        calls.append((threading.current_thread(), len(batch)))
        time.sleep(0.01 * (len(calls) % 2))
        found = [one(data={"origin": tile[:1, 0]}) for tile in batch]
        return found if batch_size > 1 else found[0]

    slicer = gk.InferenceSlicer(callback, 30, 5, thread_workers=workers, batch_size=batch_size)
    found = slicer(coordinates(100, 50))
    assert np.array_equal(found["origin"], gk.tile_windows((100, 50), (30, 30), (5, 5))[:, :2])
    assert np.array_equal(found["origin"], found.xyxy[:, :2] - [1, 2])
    threads, sizes = zip(*calls, strict=True)
    assert threads[0] is threading.current_thread() and max(sizes) == min(batch_size, 8)
    assert (len(set(threads)) > 1) == (workers > 1 and batch_size < 8)


@pytest.mark.parametrize("workers", [1, 2])
def test_an_error_names_its_tile_and_ends_the_run(workers):
    calls = []

    def callback(tile):
        calls.append(1)
        time.sleep(0.001)
        if tile[0, 0].tolist() == [50, 0]:
            raise MemoryError("the model ran out")
        return one()

    with pytest.raises(MemoryError, match="ran out") as caught:
        gk.InferenceSlicer(callback, 30, 5, thread_workers=workers)(coordinates(1000, 1000))
    assert "tile 2" in printed(caught) and "[50, 0, 80, 30]" in printed(caught)
    assert len(calls) < 800


def test_pickles_with_its_settings():
    slicer = gk.InferenceSlicer(one, (30, 20), 5, "none", progress=False)
    slicer.note = "north"
    twin = pickle.loads(pickle.dumps(slicer))
    assert vars(twin) == vars(slicer) and twin(IMAGE) == slicer(IMAGE)


def test_duplicates_are_suppressed_by_class_and_tile():
    def callback(tile):
        boxes, scores = [[1, 2, 5, 6]] * 3, [0.5, 0.6, 0.7]
        return gk.Detections.from_arrays(boxes, confidence=scores, class_id=["a", "b", "a"])

    found = gk.InferenceSlicer(callback, 60, 10)(IMAGE)
    assert found.confidence.tolist() == [0.6, 0.7] * 2


def test_progress(capsys):
    gk.InferenceSlicer(one, 30, 5)(IMAGE)
    assert capsys.readouterr().err == ""
    gk.InferenceSlicer(one, 30, 5, progress=True)(IMAGE)
    assert "8/8" in capsys.readouterr().err


@pytest.mark.parametrize("overlap_filter", [None, "none"])
def test_metadata_describes_the_scene(overlap_filter):
    given = []

    def callback(tile):
        facts = {"source_image": tile, "image_dimensions": tile.shape[:2], "took": len(given)}
        given.append(one(metadata=facts | {"camera": 3}))
        return given[-1]

    with pytest.warns(UserWarning, match="took"):
        found = gk.InferenceSlicer(callback, 60, 10, overlap_filter)(IMAGE)
    assert found.metadata.pop("source_image") is IMAGE
    assert found.metadata == {"image_dimensions": [50, 100], "camera": 3}
    assert len(given[0].metadata) == 4 and given[1].xyxy.tolist() == [[1, 2, 5, 6]]


def test_no_tile_is_kept():
    seen = []

    def callback(tile):
        assert all(earlier() is None for earlier in seen)
        seen.append(weakref.ref(tile))
        return one(metadata={"source_image": tile})

    assert len(gk.InferenceSlicer(callback, 30, 5)(IMAGE)) == len(seen) == 8


@pytest.mark.parametrize("overlap_filter", [None, "non_max_merge"])
def test_nothing_found(overlap_filter):
    assert not gk.InferenceSlicer(lambda _: one()[:0], 30, 5, overlap_filter)(IMAGE)
    assert not gk.InferenceSlicer(one, 30, 5, overlap_filter)(IMAGE[:0])


@pytest.mark.parametrize(
    "options",
    [
        {"callback": None},
        {"slice_wh": 0},
        {"slice_wh": (640, 640, 3)},
        {"overlap_wh": (0.2, 0.2)},
        {"overlap_wh": 640},
        {"overlap_filter": "soft"},
        {"iou_threshold": 2},
        {"overlap_metric": "giou"},
        {"thread_workers": 0},
        {"batch_size": 1.5},
        {"compact_masks": "no"},
    ],
)
def test_bad_arguments_are_named(options):
    with pytest.raises((TypeError, ValueError), match=f"`{next(iter(options))}`"):
        gk.InferenceSlicer(**{"callback": one} | options)


@pytest.mark.parametrize(
    ("callback", "batch_size", "words"),
    [
        (lambda _: None, 1, ["NoneType", "tile 0"]),
        (lambda _: [one()], 2, ["1 results for 2 tiles", "tiles 0 to 1"]),
        (lambda _: one(), 2, ["list", "tiles 0 to 1"]),
        (lambda _: gk.Detections(np.ones((1, 4))), 1, ["confidence", "`callback`"]),
        (lambda _: one(mask=np.ones((1, 9, 9), bool)), 1, ["(9, 9)", "(30, 30)", "detections[0]"]),
        (lambda _: one().translate((70, 0)), 1, ["outside", "`callback`"]),
    ],
)
def test_bad_results_are_named(callback, batch_size, words):
    with pytest.raises((TypeError, ValueError)) as caught:
        gk.InferenceSlicer(callback, 30, 5, batch_size=batch_size)(IMAGE)
    assert all(word in printed(caught) for word in words), printed(caught)


@pytest.mark.parametrize("image", ["scene.tif", IMAGE[None], None])
def test_bad_images_are_named(image):
    with pytest.raises((TypeError, ValueError), match="`image`"):
        gk.InferenceSlicer(one)(image)
