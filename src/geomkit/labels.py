"""Read and write labels and results as COCO, DOTA and YOLO, and read Pascal VOC and LabelMe."""

from geomkit._formats.coco import read_coco, write_coco
from geomkit._formats.collection import Labels
from geomkit._formats.dota import read_dota, write_dota
from geomkit._formats.labelme import read_labelme
from geomkit._formats.voc import read_voc
from geomkit._formats.writing import WriteReport
from geomkit._formats.yolo import read_yolo, write_yolo

__all__ = [
    "Labels",
    "WriteReport",
    "read_coco",
    "read_dota",
    "read_labelme",
    "read_voc",
    "read_yolo",
    "write_coco",
    "write_dota",
    "write_yolo",
]

for _name in __all__:  # pickles name the public place
    globals()[_name].__module__ = __name__
