"""Programs of the kinds that supervision's users write. Each yields what its user would see."""

import copy
import pickle

import numpy as np
import pytest

WIDTH, HEIGHT, CLASSES = 160, 120, ["bus", "car"]
KINDS = ["boxes", "rotated", "masks", "compact"]
NO_TRACKERS = "trackers is installed apart: `pip install --no-deps trackers`"


def blank():
    return np.random.default_rng(0).integers(0, 99, (HEIGHT, WIDTH, 3), np.uint8)


def detect(sv, kind, time, seed=0):
    """Three objects that drive to the right, each seen twice. Frame 2 is empty."""
    if time == 2:
        return sv.Detections.empty()
    rng = np.random.default_rng([seed, time])
    centres = np.array([[30 + 7 * time, y] for y in (22, 60, 98)] * 2) + rng.normal(0, 0.7, (6, 2))
    corners = centres[:, None] + [[-19, -13], [21, -7], [19, 13], [-21, 7]]
    ids = np.array([0, 1, 0] * 2)
    found = sv.Detections(sv.xyxyxyxy_to_xyxy(corners), None, rng.uniform(0.75, 1, 6), ids)
    found["class_name"] = np.array(CLASSES)[ids]
    if kind == "rotated":
        found["xyxyxyxy"] = corners
    elif kind != "boxes":
        found.mask = np.array([sv.polygon_to_mask(c, (WIDTH, HEIGHT)) for c in corners], bool)
    return found.to_compact_masks() if kind == "compact" else found


def tracked(sv, kind, frames=12):
    tracker = pytest.importorskip("trackers", reason=NO_TRACKERS).ByteTrackTracker()
    for time in range(frames):
        found = tracker.update(detect(sv, kind, time).with_nms())
        yield found[found.tracker_id != -1]


def every_annotator(sv, kind, _):
    # These draw other things than detections, or need more arguments.
    others = ("Vertex", "Edge", "Joint", "Zone", "Map", "Depth", "Icon", "Comparison")
    names = [n for n in sv.__all__ if n.endswith("Annotator") and not any(o in n for o in others)]
    annotators = [getattr(sv, name)() for name in [*sorted(names), "HeatMapAnnotator"]]
    annotators.append(sv.LabelAnnotator(text_position=sv.Position.BOTTOM_CENTER))
    for found in tracked(sv, kind, 5):
        for annotator in annotators:
            yield annotator.annotate(blank(), found)
        yield sv.ComparisonAnnotator().annotate(blank(), found, detect(sv, kind, 0))


def zones_and_lines(sv, kind, _):
    polygon = np.array([[50, 0], [90, 0], [80, 80], [50, 80]])
    anchor = sv.Position.CENTER_OF_MASS if kind in ("masks", "compact") else sv.Position.CENTER
    zone = sv.PolygonZone(polygon, triggering_anchors=[anchor])
    centre = sv.get_polygon_center(polygon)
    line = sv.LineZone(centre, sv.Point(centre.x, HEIGHT), [sv.Position.CENTER])
    for found in tracked(sv, kind):
        yield zone.trigger(found), line.trigger(found)
    assert line.in_count + line.out_count == 2
    frame = sv.LineZoneAnnotator().annotate(sv.PolygonZoneAnnotator(zone).annotate(blank()), line)
    frame = sv.draw_rectangle(frame, sv.Rect(5, 5, 20, 9).pad(2), sv.Color.RED)
    yield sv.draw_text(frame, "zone", centre), line.in_count_per_class, centre == sv.Point(68, 38)


def smoother_and_sinks(sv, kind, folder):
    smoother = sv.DetectionsSmoother(3)
    with sv.CSVSink(str(folder / "a.csv")) as table, sv.JSONSink(str(folder / "a.json")) as log:
        for time, found in enumerate(tracked(sv, kind, 6)):
            found = smoother.update_with_detections(found)
            yield found, isinstance(found, sv.Detections)
            if len(found):
                table.append(found, {"frame": time})
                log.append(found, {"frame": time})
    yield (folder / "a.csv").read_text(), (folder / "a.json").read_text()


def video_loop(sv, kind, folder):
    source, target = str(folder / "in.mp4"), str(folder / "out.mp4")
    with sv.VideoSink(source, sv.VideoInfo(WIDTH, HEIGHT, 10)) as sink:
        for _ in range(4):
            sink.write_frame(blank())

    def draw(frame, time):
        found = detect(sv, kind, time).with_nmm()
        found = found[(found.area > 50) & np.isin(found.class_id, [0])]
        labels = [f"{data['class_name']} {score:.2f}" for _, _, score, _, _, data in found]
        frame = sv.MaskAnnotator().annotate(frame, found)
        return sv.LabelAnnotator().annotate(frame, found, labels)

    sv.process_video(source, target, draw)
    yield from sv.get_video_frames_generator(target)


def data_sets(sv, kind, folder):
    with sv.ImageSink(str(folder / "images")) as sink:
        for _ in range(4):
            sink.save_image(blank())
    paths = sorted(map(str, (folder / "images").iterdir()))
    rows = {path: detect(sv, kind, time).with_nms() for time, path in enumerate(paths)}
    made = sv.DetectionDataset(CLASSES, paths, rows)
    images, labels, names, coco = (str(folder / n) for n in ("images", "y", "d.yaml", "c.json"))
    made.as_yolo(None, labels, names)
    made.as_coco(None, coco)
    made.as_pascal_voc(None, str(folder / "voc"))
    yield [path.read_text() for path in sorted(folder.glob("[yv]*/*"))]
    for read in (
        sv.DetectionDataset.from_yolo(images, labels, names),
        sv.DetectionDataset.from_coco(images, coco),
        sv.DetectionDataset.merge(list(made.split(0.5, random_state=0))),
    ):
        for path, _, targets in read:
            yield sv.Detections.merge([targets, targets]), targets == rows[path]
        times = iter(range(4))
        matrix = sv.ConfusionMatrix.benchmark(read, lambda _, t=times: detect(sv, kind, next(t)))
        yield matrix.matrix, isinstance(matrix, sv.ConfusionMatrix)


def scoring(sv, kind, _):
    metrics = sv.metrics
    target = {"boxes": "BOXES", "rotated": "ORIENTED_BOUNDING_BOXES"}.get(kind, "MASKS")
    target = metrics.MetricTarget[target]
    found = [detect(sv, kind, time) for time in range(4)]
    truth = [detect(sv, kind, time, seed=1)[:3] for time in range(4)]
    result = metrics.MeanAveragePrecision(target).update(found, truth).compute()
    yield result.map50_95, result.ap_per_class, result.metric_target == target
    score = metrics.F1Score(target, metrics.AveragingMethod.MACRO).update(found, truth).compute()
    yield score.f1_scores, score.to_pandas().to_numpy(), list(score.to_pandas())
    yield metrics.aggregate_metric_results([score, score]).shape
    yield isinstance(score, metrics.MetricResult)
    yield sv.ConfusionMatrix.from_detections(found, truth, CLASSES).matrix


def slicer(sv, kind, _):
    for choice in sv.OverlapFilter:
        run = sv.InferenceSlicer(
            lambda tile: detect(sv, kind, tile[0, 0, 0] % 4),
            (WIDTH, HEIGHT),
            (40, 30),
            overlap_filter=choice,
            compact_masks=kind == "compact",
        )
        image = np.random.default_rng(1).integers(0, 99, (200, 390, 3), np.uint8)
        found = run(image)
        found = found[np.lexsort(found.xyxy.T)]
        yield found, sv.MaskAnnotator().annotate(image, found)


def key_points(sv, kind, _):
    xy = np.random.default_rng(0).uniform(10, 110, (3, 17, 2)).astype(np.float32)
    scores = np.array([0.9, 0.8, 0.7], np.float32)
    points = sv.KeyPoints(xy, np.zeros(3, int), np.ones((3, 17), np.float32), scores)
    found = sv.Detections.from_key_points(points).with_nms(0.9)
    yield found, points.as_detections() == sv.Detections.from_key_points(points)
    yield sv.EdgeAnnotator().annotate(blank(), sv.KeyPoints.from_detections(found[:2]))
    result = sv.metrics.KeyPointMeanAveragePrecision().update(points, points).compute()
    yield result.map50, sv.metrics.aggregate_metric_results([result, result]).shape


def other_adapters(sv, kind, _):
    masks = detect(sv, "masks", 0).mask
    boxes = sv.xyxy_to_xywh(sv.mask_to_xyxy(masks))
    rows = zip(masks, boxes, strict=True)
    yield sv.Detections.from_sam([{"segmentation": m, "bbox": b, "area": m.sum()} for m, b in rows])
    yield sv.Detections.from_sam([])
    yield sv.Detections.from_easyocr([([[1, 1], [9, 1], [9, 5], [1, 5]], "exit", 0.9)]).with_nms(
        class_agnostic=True
    )
    text = "<loc0256><loc0256><loc0768><loc0768> car"
    yield sv.Detections.from_vlm(sv.VLM.PALIGEMMA, text, resolution_wh=(99, 99), classes=CLASSES)
    labels = masks[:3].argmax(axis=0)
    yield sv.Detections.from_semantic_segmentation(labels, compact_masks=kind == "compact")[1:]


def workers(sv, kind, _):
    found = detect(sv, kind, 0)
    for twin in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found), copy.copy(found)):
        yield twin, twin == found, type(twin) is sv.Detections
    yield sv.Detections.fuse(found[:3], found[3:])
    yield found.with_soft_nms(), sv.match_detections(found[:3], found[3:])[0].shape


_OF_EVERY_KIND = [
    every_annotator,
    zones_and_lines,
    smoother_and_sinks,
    video_loop,
    data_sets,
    scoring,
    slicer,
    workers,
]
RUNS = [(program, kind) for program in _OF_EVERY_KIND for kind in KINDS]
RUNS += [(key_points, "boxes"), (other_adapters, "masks"), (other_adapters, "compact")]
