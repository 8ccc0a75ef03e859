"""Convert COCO's outlines to YOLO segments that keep 95% IoU, and draw the most detailed one.

Usage: python coco_to_yolo_segments.py instances.json FOLDER. The picture needs matplotlib.
"""

import sys

import matplotlib.pyplot as plt

import geomkit as gk
from geomkit.config import POLYGON_DATA_FIELD

instances, folder = sys.argv[1:]
coco = gk.labels.read_coco(instances)
report = gk.labels.write_yolo(coco, folder, task="segment", min_iou=0.95)
print(report)


def rings(image):
    shapes = image.to_geometry("polygons")[POLYGON_DATA_FIELD]
    return [[ring for part in shape for ring in part] for shape in shapes]


# What is read back has the rows of `report.rows`, in order.
yolo = gk.labels.read_yolo(folder, task="segment", like=coco)
written = [own for image in yolo.values() for own in rings(image)]
place = max(range(len(written)), key=lambda place: len(written[place][0]))
key, row = report.rows[place]
drawn = {"COCO": rings(coco[key])[row], f"YOLO, IoU {report.iou[place]:.3f}": written[place]}
figure, panels = plt.subplots(1, 2, sharex=True, sharey=True, figsize=(9, 4.5))
for panel, (title, own) in zip(panels, drawn.items(), strict=True):
    for ring in own:
        panel.fill(*ring.T, facecolor="lightsteelblue", edgecolor="steelblue")
        panel.plot(*ring.T, ".", color="darkorange", markersize=4)
    panel.set(title=f"{title}: {sum(map(len, own))} vertices", aspect="equal")
panels[0].invert_yaxis()
figure.savefig("segments.png", bbox_inches="tight")
