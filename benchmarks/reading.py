"""From label files to a figure, on the COCO sample repeated.

`python -m benchmarks.reading` prints the peak memory of scoring masks from files.
"""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import geomkit as gk
from benchmarks import memory
from benchmarks.harness import OURS, add, each
from tests.data import ROOT, data_file

IOU_TYPES = {"boxes": "bbox", "masks": "segm"}


def repeated(target, images):
    """Return the text of an instances file with this many images, and of its results."""
    truth, results = (
        json.loads(data_file(f"coco_val2014_100/{name}.json").read_bytes())
        for name in ("instances", f"{IOU_TYPES[target]}_results")
    )
    starts = range(0, max(images // 100, 1) * 10**6, 10**6)

    def copies(rows, key):
        return [row | {key: row[key] + start} for start in starts for row in rows]

    rows = enumerate(copies(truth["annotations"], "image_id"), start=1)
    truth["annotations"] = [row | {"id": number} for number, row in rows]
    truth["images"] = copies(truth["images"], "id")
    return json.dumps(truth), json.dumps(copies(results, "image_id"))


@cache
def scratch():
    return tempfile.TemporaryDirectory()


@cache
def written(target, images):
    paths = [Path(scratch().name, f"{target}-{images}-{side}.json") for side in ("truth", "found")]
    for path, text in zip(paths, repeated(target, images), strict=True):
        path.write_text(text)
    return [str(path) for path in paths]


def parsed(target, images):
    return [json.loads(Path(path).read_bytes()) for path in written(target, images)]


def ours(target, instances, results, library=gk):
    labels, metrics = (import_module(f"{library.__name__}.{m}") for m in ("labels", "metrics"))
    truth = labels.read_coco(instances)
    return metrics.evaluate(labels.read_coco(results, like=truth), truth, metric_target=target)


def peer(load, evaluator, target, instances, results):
    with contextlib.redirect_stdout(io.StringIO()):
        truth = load(instances)
        run = evaluator(truth, truth.loadRes(results), IOU_TYPES[target])
        run.evaluate()
        run.accumulate()


def by_hotcoco(*job):
    import hotcoco

    peer(hotcoco.COCO, hotcoco.COCOeval, *job)


def by_pycocotools(*job):
    from pycocotools import coco, cocoeval

    peer(coco.COCO, cocoeval.COCOeval, *job)


def beside_peers(source, target, images):
    job, files = (target, *source(target, images)), (target, *written(target, images))
    return each(lambda library: partial(ours, *job, library), released=False) | {
        "hotcoco, from files": partial(by_hotcoco, *files),
        "pycocotools": partial(by_pycocotools, *files),
    }


def beside_a_tenth(target, images):
    return {
        OURS: partial(ours, target, *parsed(target, images)),
        "a tenth": partial(ours, target, *parsed(target, images // 10)),
    }


for target in IOU_TYPES:
    add(
        f"Read parsed COCO and evaluate {target}, 5,000 images",
        partial(beside_peers, parsed, target),
        (5000,),
        {"hotcoco, from files": 1 / 2},
    )
    add(
        f"Read parsed COCO and evaluate {target}, 50,000 images",
        partial(beside_a_tenth, target),
        (50_000,),
        {"a tenth": 1 / 12},
    )
add(
    "Read COCO files and evaluate masks, 5,000 images",
    partial(beside_peers, written, "masks"),
    (5000,),
    {"pycocotools": 5, "hotcoco, from files": None},
)

if __name__ == "__main__":
    contenders = {OURS: ours, "pycocotools": by_pycocotools}
    if len(sys.argv) > 1:
        contenders[sys.argv[1]]("masks", *sys.argv[2:])
        print(f"{sys.argv[1]}: {memory.status('VmHWM'):.0f} MB")
    else:
        for name in contenders:
            command = [sys.executable, "-m", "benchmarks.reading", name, *written("masks", 5000)]
            subprocess.run(command, cwd=ROOT, check=True)
