"""Exact, fast geometry for object detections: overlap, suppress, merge, match, score, simplify."""

# ruff: noqa: F403
import typing as _typing
from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from geomkit import config as config
from geomkit.angles import *
from geomkit.boxes import *
from geomkit.compact import *
from geomkit.decoding import *
from geomkit.detections import *
from geomkit.fusion import *
from geomkit.iou import *
from geomkit.masks import *
from geomkit.matching import *
from geomkit.nmm import *
from geomkit.nms import *
from geomkit.options import *
from geomkit.polygons import *
from geomkit.primitives import *
from geomkit.raster import *
from geomkit.regions import *
from geomkit.rle import *
from geomkit.runtime import *
from geomkit.slicer import *
from geomkit.tiles import *

__version__ = "0.4.0"

if _typing.TYPE_CHECKING:
    from geomkit import labels as labels
    from geomkit import metrics as metrics
    from geomkit.confusion import *
else:
    __all__ = [n for n, item in globals().items() if n[0] != "_" and type(item) is not _ModuleType]
    __all__ = sorted([*__all__, "ConfusionMatrix", "config", "labels", "metrics"])

    def __getattr__(name: str) -> object:
        # Label files and scoring load on first use: a running program seldom needs them.
        if name in ("confusion", "labels", "metrics"):
            return _import_module(f"geomkit.{name}")
        if name == "ConfusionMatrix":
            return _import_module("geomkit.confusion").ConfusionMatrix
        raise AttributeError(
            f"module 'geomkit' has no attribute {name!r}. For all of supervision's names, such as "
            "its annotators, `import geomkit.supervision as sv`."
        )

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
