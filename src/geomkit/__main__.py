"""The command line. It calls `labels` and `metrics`, and leaves every decision to them."""

from __future__ import annotations

import argparse
import errno
import json
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import geomkit as gk
from geomkit import _wording

if TYPE_CHECKING:
    from geomkit.labels import Labels

_Announce = Callable[[str], None]  # names the step that begins

_TASKS = {"boxes": "detect", "obb": "obb", "polygons": "segment", "masks": "segment"}
_SCORE_EXAMPLES = """examples:
  geomkit score instances.json results.json --target masks
  geomkit score data.yaml runs/val/predictions.json --json
"""
_CONVERT_EXAMPLES = """examples:
  geomkit convert instances.json set/ --to yolo --target boxes --as-split val --images photos/
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(arguments)
    _wording.on_command_line = True
    try:
        with warnings.catch_warnings(record=True) as caught, _progress(options) as announce:
            result = options.run(options, announce)
        for warning in caught:
            _complain("warning", warning.message)
        return _print(result)
    except KeyboardInterrupt:
        return 130  # as a shell reports SIGINT
    except (ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        if isinstance(error, OSError) and error.filename:
            _complain("error", f"{error.filename}: {error.strerror}")
        else:
            _complain("error", error)
        return 1
    finally:
        _wording.on_command_line = False


def _score(options: argparse.Namespace, announce: _Announce) -> str:
    announce("reading the targets")
    targets = _labels(options.targets, options, options.split)
    announce("reading the predictions")
    predictions = _predictions(options.predictions, options, targets, options.targets)
    announce("scoring")
    settings = _named(
        metric_target=options.target,
        protocol=options.protocol,
        iou_thresholds=options.iou,
        max_detection_thresholds=options.max_detections,
        count_ignored=options.count_ignored,
        inclusive=options.inclusive,
    )
    try:
        report = gk.metrics.evaluate(predictions, targets, **settings)
    except ValueError as error:
        raise ValueError(f"{options.predictions} against {options.targets}: {error}") from None
    announce("finding what each error costs")
    if options.plot:
        os.environ["MPLBACKEND"] = "Agg"  # a file needs no window
        report.plot(error_costs=True, show=False).savefig(options.plot, dpi=150)
    if options.json:
        return json.dumps(report.to_dict(error_costs=True), indent=2)
    costs = [f"{kind:<12}{cost:8.4f}" for kind, cost in report.error_costs().items()]
    return "\n".join([str(report), "", "AP50 gained by mending each kind of error", *costs])


def _convert(options: argparse.Namespace, announce: _Announce) -> str:
    if options.to == "yolo" and not options.target:
        raise ValueError("YOLO files hold one geometry. Name it with --target.")
    if options.to != "yolo" and (options.min_iou is not None or options.as_split):
        raise ValueError("--min-iou and --as-split are for YOLO. Leave them out for other formats.")
    announce("reading")
    if options.like:
        like = _labels(options.like, options, options.split)
        labels = _predictions(options.source, options, like, options.like)
    else:
        if not options.split and len(splits := _splits(options.source, options.format)) > 1:
            raise ValueError(f"{options.source} has the splits {', '.join(splits)}. Pass --split.")
        labels = _labels(options.source, options, options.split, _class_names(options, None))
        labels = labels.merge_tiles() if options.merge_tiles else labels
    announce("writing")
    settings = _named(target=options.target)
    if options.to == "yolo":
        settings = _named(
            task=_TASKS[options.target], min_iou=options.min_iou, split=options.as_split
        )
        settings |= _named(images=options.as_split and options.images)
    write = getattr(gk.labels, f"write_{options.to}")
    return str(write(labels, options.destination, overwrite=options.overwrite, **settings))


def _named(**settings: object) -> dict[str, Any]:
    """Return the settings that flags name, so that the library's defaults hold for the others."""
    return {name: value for name, value in settings.items() if value is not None}


def _labels(
    path: Path,
    options: argparse.Namespace,
    split: str | None,
    classes: dict[int, str] | None = None,
) -> Labels:
    """Read a set on its own, with the sizes that flags give it."""
    form = options.format or _format_of(path, are_predictions=False)
    if split and form != "yolo":
        raise ValueError("--split is for YOLO sets. Leave it out, and pass one split's labels.")
    if options.crowds and form != "coco":
        raise ValueError(f"--crowds is for COCO files, and {path} is none. Leave it out.")
    crowds = options.crowds and options.crowds == "yes"
    is_lender = options.merge_tiles and path != options.source  # the sizes are then the tiles'
    return _read(path, form, options, not is_lender, classes=classes, crowds=crowds, split=split)


def _predictions(path: Path, options: argparse.Namespace, like: Labels, source: Path) -> Labels:
    """Read a set `like` the labels from `source`."""
    form = _format_of(path, are_predictions=True)
    if (options.classes or options.classes_from is not None) and form not in ("coco", "yolo"):
        raise ValueError(f"{path} names its classes. Leave out --classes and --classes-from.")
    settings = {
        "classes": _class_names(options, like),
        "split": options.split if _splits(path, form) else None,
    }
    try:
        found = _read(path, form, options, options.merge_tiles, like=like, **settings)
    except ValueError:
        for other in () if options.split else _splits(source, options.format):
            try:
                _read(
                    path,
                    form,
                    options,
                    options.merge_tiles,
                    like=_labels(source, options, other),
                    **settings,
                )
            except ValueError:
                continue
            raise ValueError(f"{path} is of another split. Pass --split {other}.") from None
        raise
    return found.merge_tiles() if options.merge_tiles else found


def _read(
    path: Path, form: str, options: argparse.Namespace, is_sized: bool, **settings: object
) -> Labels:
    """Call a format's reader. If the set `is_sized`, --images and --resolution are about it."""
    from geomkit._formats import pictures

    images, size = (options.images, options.resolution) if is_sized else (None, None)
    if form == "yolo":  # every task's lines can be read as rings, but only rings as masks
        task = options.task or ("segment" if options.target in ("polygons", "masks") else None)
        settings |= {"task": task, "images": images, "resolution_wh": size}
    read: Callable[..., Labels] = getattr(gk.labels, f"read_{form}")
    labels = read(path, on_error="skip" if options.skip_errors else "raise", **_named(**settings))
    if form == "yolo" or not (images or size):
        return labels
    sizes, names = labels.resolution_wh, None
    if images and not options.as_split:  # that writer looks at them itself
        sizes, names = pictures.described(labels._table.images, images)
    sizes = (dict.fromkeys(labels, size) if size else {}) | sizes
    return gk.labels.Labels(labels, labels.classes, resolution_wh=sizes, file_names=names)


def _splits(path: Path, form: str | None) -> list[str]:
    from geomkit._formats.yolo_sets import Layout

    is_yolo = (form or _format_of(path, are_predictions=False)) == "yolo"
    return Layout(path).distinct_splits() if is_yolo else []


def _format_of(path: Path, *, are_predictions: bool) -> str:
    """Return the format that a path's name, or the names of the files in it, show."""
    from geomkit._formats import dota, files, yolo_sets

    if not path.is_dir():
        path.stat()  # a missing file is the likelier mistake
        by_suffix = {".json": "coco", ".yaml": "yolo", ".yml": "yolo", ".data": "yolo"}
        if form := by_suffix.get(path.suffix.lower()):
            return form
        raise ValueError(f"{path} is no .json file, data.yaml or folder. Pass one of those.")
    if any((path / name).is_file() for name in yolo_sets.SETTINGS_FILES):
        return "yolo"
    forms = set()
    for name in files.under(path, (".txt", ".xml", ".json")):
        stem, _, suffix = name.lower().rpartition("/")[2].rpartition(".")
        if stem == "_annotations.coco":  # Roboflow's name for every COCO file
            raise ValueError(f"{path} holds COCO files. Pass one of them, such as {path / name}.")
        if suffix != "txt":
            forms.add("voc" if suffix == "xml" else "labelme")
        elif dota.RESULTS_STEM.fullmatch(stem):
            return "dota"
        elif are_predictions or _is_yolo(path, name):
            return "yolo"
        elif not stem.startswith("readme."):
            forms |= {"dota", "yolo"}
    if len(forms) > 1:
        flags = " or ".join(f"--format {form}" for form in sorted(forms))
        raise ValueError(f"{path} could hold several formats. Pass {flags}.")
    if not forms and not are_predictions:
        raise ValueError(f"{path} has no .txt, .xml or .json files. Pass the folder that has.")
    return forms.pop() if forms else "yolo"


def _is_yolo(root: Path, name: str) -> bool:
    """Return whether a text file lies in `labels`, or beside a list of classes."""
    from geomkit._formats.yolo_sets import DARKNET_NAMES, NAMES_FILE

    lists = ((root / name).parent / own for own in (NAMES_FILE, *DARKNET_NAMES))
    return "labels" in name.split("/") or any(map(Path.is_file, lists))


def _class_names(options: argparse.Namespace, like: Labels | None) -> dict[int, str] | None:
    """Return the name of each id in what is read, if a flag gives them."""
    from geomkit._formats.yolo_sets import listed_names

    first = options.classes_from
    if options.classes:
        return dict(enumerate(listed_names(options.classes), first or 0))
    if first is None:
        return None
    if like is None:
        raise ValueError("--classes-from needs the names. Pass --classes or --like too.")
    if all(name == str(number) for number, name in like.classes.items()):  # some may never occur
        return {number + first: name for number, name in like.classes.items()}
    return dict(enumerate(like.classes.values(), first))


def _print(text: str) -> int:
    """Write the result, and return the exit status."""
    encoding = sys.stdout.encoding or "utf-8"  # a `StringIO` has none
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except OSError as error:
        # Python flushes again at exit, and would report the same failure.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if error.errno not in (errno.EPIPE, errno.EINVAL):  # a closed pipe; EINVAL on Windows
            raise
        return 141  # as a shell reports SIGPIPE
    return 0


def _complain(kind: str, message: object) -> None:
    """Write to standard error. Text from users' files cannot steer the terminal."""
    for line in (str(message) or type(message).__name__).split("\n  "):  # the items of a summary
        shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)
        print(f"geomkit: {kind}: {shown}", file=sys.stderr)


@contextmanager
def _progress(options: argparse.Namespace) -> Iterator[_Announce]:
    """Show a bar of the steps on a terminal, once a second has passed."""
    bar = None
    if sys.stderr.isatty():
        with suppress(ImportError):
            from tqdm import tqdm

            layout = "{desc} |{bar}| {n}/{total} [{elapsed}]"
            bar = tqdm(total=options.steps, delay=1, leave=False, miniters=0, bar_format=layout)
    if bar is None:
        yield lambda step: None
        return

    def announce(step: str) -> None:
        bar.n += bool(bar.desc)
        bar.desc = step

    def redraw() -> None:  # a step is one long call, which cannot do so itself
        while not finished.wait(0.2):
            bar.update(0)

    finished, drawer = threading.Event(), threading.Thread(target=redraw, daemon=True)
    drawer.start()
    try:
        yield announce
    finally:
        finished.set()
        drawer.join()
        bar.close()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _complain("error", f"{message}. See `{self.prog} --help`.")
        self.exit(2)


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "formatter_class": argparse.RawDescriptionHelpFormatter,
        "allow_abbrev": False,  # or a later flag could break a script
    }
    examples = _SCORE_EXAMPLES + _CONVERT_EXAMPLES.partition("\n")[2]
    summary = "Score or convert COCO, DOTA, LabelMe, Pascal VOC and YOLO label files."
    parser = _Parser(prog="geomkit", description=summary, epilog=examples, **style)
    parser.add_argument("--version", action="version", version=f"geomkit {gk.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{score,convert}")

    about = "score predictions against labels"
    score = commands.add_parser("score", help=about, epilog=_SCORE_EXAMPLES, **style)
    score.set_defaults(run=_score, steps=4, source=None, as_split=None)
    add = score.add_argument
    add("targets", type=Path, help="the labels: a .json file, a data.yaml or a folder")
    add("predictions", type=Path, help="the results: a .json file or a folder")
    add("--target", choices=_TASKS, help="the geometry to measure; default: what both sets have")
    add("--protocol", choices=["coco", "voc07", "voc12"], help="default: coco")
    add("--iou", type=_fraction, nargs="+", metavar="T", help="thresholds; default: the protocol's")
    add("--max-detections", type=_caps, metavar="N", help="the cap for an image, or none")
    add("--count-ignored", action="store_true", help="count difficult objects, as DOTA 1.5 does")
    add("--inclusive", action="store_true", help="add 1 to the sides of boxes, as VOC does")
    add("--json", action="store_true", help="print only the figures, as JSON")
    add("--plot", type=Path, metavar="FILE", help="save the curves and the costs as a picture")
    _add_reading(score)

    about = "write a set in another format"
    convert = commands.add_parser("convert", help=about, epilog=_CONVERT_EXAMPLES, **style)
    convert.set_defaults(run=_convert, steps=2)
    add = convert.add_argument
    add("source", type=Path, help="labels or results: a .json file, a data.yaml or a folder")
    add("destination", type=Path, help="the .json file or the folder to write")
    add("--to", required=True, choices=["coco", "dota", "yolo"], help="the format to write")
    add("--target", choices=_TASKS, help="the geometry to write; default: the source's")
    add("--min-iou", type=_fraction, metavar="T", help="simplify YOLO segments this far")
    add("--as-split", metavar="NAME", help="add this split to a YOLO set that can be trained on")
    add("--like", type=Path, metavar="LABELS", help="take images and classes from these labels")
    add("--overwrite", action="store_true", help="replace files that exist")
    _add_reading(convert)
    return parser


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    formats, tasks = ["coco", "dota", "labelme", "voc", "yolo"], ["detect", "obb", "segment"]
    add("--format", choices=formats, help="of the labels, if their path leaves it open")
    add("--task", choices=tasks, help="what YOLO lines hold; default: what they show")
    add("--split", help="of a YOLO set; default: its only one, or val for predictions")
    add(
        "--images",
        type=Path,
        metavar="FOLDER",
        help="the images, for their sizes and for --as-split",
    )
    add("--resolution", type=_side, nargs=2, metavar=("W", "H"), help="the size of all images")
    add("--classes", type=Path, metavar="FILE", help="the model's class names, one a line")
    add("--classes-from", type=int, metavar="ID", help="the model's id for its first class")
    add("--crowds", choices=["yes", "no"], help="whether COCO's iscrowd means a crowd")
    add("--merge-tiles", action="store_true", help="join the results of tiles into their scenes")
    add("--skip-errors", action="store_true", help="leave out the rows that would be errors")


def _fraction(text: str) -> float:
    with suppress(ValueError):
        if 0 <= float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError("pass a number from 0 to 1")


def _side(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**31):
        raise argparse.ArgumentTypeError("pass whole pixels, above 0")
    return int(text)


def _caps(text: str) -> tuple[int, int, int | None]:
    if text.lower() != "none" and not (text.isdecimal() and int(text) > 10):
        raise argparse.ArgumentTypeError("pass a number above 10, or none")
    return 1, 10, int(text) if text.isdecimal() else None


if __name__ == "__main__":
    sys.exit(main())
