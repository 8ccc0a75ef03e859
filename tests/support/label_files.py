"""Write small label files, and compare what is read from them."""

import filecmp
import io
import os
import re
import sys

import numpy as np
import pytest
from PIL import Image

import geomkit as gk

TRIANGLE = [5, 5, 9, 5, 9, 9]


def boxes(*class_id, **fields):
    return gk.Detections.from_arrays([[0, 0, 4, 2]] * len(class_id), class_id=class_id, **fields)


def same(first, second):
    return list(first) == list(second) and first == second and first.classes == second.classes


def scored(labels, target, images=None):
    """Score some `images` against a set, so that it has to give its shapes."""
    found = {
        key: gk.Detections(**vars(image) | {"confidence": np.linspace(1, 0.5, len(image))})
        for key, image in (images or {}).items()
    }
    return gk.metrics.evaluate(found, labels, metric_target=target)


def ious_with_lookups(labels, target):
    """Return the IoU of each row as it is looked up with the shape that scoring gets."""
    return scored(labels, target, dict(labels)).verdicts()["iou"].tolist()


def sparse_file(path, size):
    if sys.platform == "win32":
        pytest.skip("this disk would write every byte")
    with path.open("wb") as file:
        file.truncate(size)


def is_link_to(link, original):
    """Windows gives most users no links, so there a copy will do."""
    if sys.platform == "win32":
        return filecmp.cmp(link, original, shallow=False)
    return os.path.samefile(link, original)


def refuses(*phrases, kind=ValueError):
    return pytest.raises(kind, match="(?s)" + ".*".join(map(re.escape, phrases)))


def warns(*phrases):
    return pytest.warns(UserWarning, match="(?s)" + ".*".join(map(re.escape, phrases)))


def tree(root, files):
    """Write texts or bytes by their paths within `root`, and return that."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def picture(width, height, kind="JPEG", orientation=None):
    """Return the bytes of an image file whose stored pixels have this size."""
    exif, file = Image.Exif(), io.BytesIO()
    if orientation:
        exif[274] = orientation
    Image.new("L", (width, height)).save(file, kind, **({"exif": exif} if orientation else {}))
    return file.getvalue()


def instances(*changes, **parts):
    """Return a COCO file with one annotation for each dict of changes. `...` removes a field."""
    clean = {"image_id": 7, "category_id": 3, "bbox": [5, 5, 4, 4], "area": 8, "iscrowd": 0}
    rows = [clean | {"id": 5 + k, "segmentation": [TRIANGLE]} | c for k, c in enumerate(changes)]
    return {
        "images": [{"id": 7, "width": 12, "height": 10, "file_name": "a.jpg"}],
        "categories": [{"id": 3, "name": "grúa"}],
        "annotations": [{key: v for key, v in row.items() if v is not ...} for row in rows],
    } | parts


def voc(
    *objects, head="<filename>a.jpg</filename><size><width>64</width><height>48</height></size>"
):
    """Return a VOC file, whose objects begin on line 3."""
    lines = [f"<object>{inner}</object>" for inner in objects]
    return "\n".join(["<annotation>", head, *lines, "</annotation>"])


def tags(outer, **inner):
    return f"<{outer}>{''.join(f'<{k}>{v}</{k}>' for k, v in inner.items())}</{outer}>"
