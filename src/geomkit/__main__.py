"""The command line. It calls `labels` and `metrics`, and leaves every decision to them."""

from __future__ import annotations

import argparse
import errno
import os
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import geomkit as gk

if TYPE_CHECKING:
    from geomkit.labels import Labels

_Announce = Callable[[str], None]  # names the step that begins

_TASKS = {"boxes": "detect", "obb": "obb", "polygons": "segment", "masks": "segment"}
_ROBOFLOW = "_annotations.coco.json"  # the name of every COCO file that it exports
# The library's messages name its arguments. Here the same advice needs the flags.
_FLAGS = {
    r'on_error="skip"': "--skip-errors",
    r"Labels\.skipped": "This list",
    r"overwrite=True": "--overwrite",
    r"resolution_wh`, `images` or `like": "--images, --resolution or --like",
    r"(Labels\(labels, classes, )?resolution_wh(=\.\.\.\))?": "--images or --resolution",
    r"max_detection_thresholds=\([^`]*None\)": "--max-detections none",
    r"max_detection_thresholds": "--max-detections",
    r"(metric_)?target": "--target",
    r"iou_thresholds": "--iou",
    r"min_iou": "--min-iou",
    r"(?:read_coco\([^`]*)?classes=\{\w \+ (\d+)[^`]*": r"--classes-from \1",
    r"read_coco\([^`]*classes=[^`]*": "--classes",
    r'labels\.map\([^`]*to_geometry\("obb"[^`]*': "geomkit convert --target obb --to dota",
    r'labels\.map\([^`]*to_geometry\("(\w+)"[^`]*': r"geomkit convert --target \1",
    r'task="(\w+)"': r"--task \1",
    r"(task|split|images|classes|inclusive)": r"--\1",
}
_SCORE_EXAMPLES = """examples:
  geomkit score instances.json results.json --target masks
  geomkit score data.yaml runs/val/predictions.json --target obb --classes-from 1 --json
"""
_CONVERT_EXAMPLES = """examples:
  geomkit convert instances.json labels/ --to yolo --target polygons --min-iou 0.95
"""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = _parser().parse_args(arguments)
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


def _score(options: argparse.Namespace, announce: _Announce) -> str:
    announce("reading the targets")
    targets = _read(options.targets, options.format, options)
    announce("reading the predictions")
    names = _class_names(options, targets, options.targets)
    predictions = _read(options.predictions, None, options, targets, names)
    announce("scoring")
    try:
        report = gk.metrics.evaluate(
            predictions,
            targets,
            metric_target=options.target,
            protocol=options.protocol,
            iou_thresholds=options.iou,
            max_detection_thresholds=options.max_detections,
            count_ignored=options.count_ignored,
            inclusive=options.inclusive,
        )
    except ValueError as error:
        raise ValueError(f"{options.predictions} against {options.targets}: {error}") from None
    announce("finding what each error costs")
    if options.plot:
        os.environ["MPLBACKEND"] = "Agg"  # a file needs no window
        report.plot(error_costs=True, show=False).savefig(options.plot, dpi=150)
    if options.json:
        import json

        return json.dumps(report.to_dict(error_costs=True), indent=2)
    costs = [f"{kind:<12}{cost:8.4f}" for kind, cost in report.error_costs().items()]
    return "\n".join([str(report), "", "AP50 gained by mending each kind of error", *costs])


def _convert(options: argparse.Namespace, announce: _Announce) -> str:
    if options.to == "yolo" and not options.target:
        raise ValueError("YOLO files hold one geometry. Name it with --target.")
    if options.to != "yolo" and options.min_iou != 1:
        raise ValueError("--min-iou simplifies YOLO segments. Leave it out for other formats.")
    announce("reading")
    like = options.like and _read(options.like, options.format, options)
    form = None if options.like else options.format
    labels = _read(options.source, form, options, like, _class_names(options, like, options.like))
    announce("writing")
    geometry = {"target": options.target}
    if options.to == "yolo":
        geometry = {"task": _TASKS[options.target], "min_iou": options.min_iou}
    write = getattr(gk.labels, f"write_{options.to}")
    return str(write(labels, options.destination, overwrite=options.overwrite, **geometry))


def _read(
    path: Path,
    form: str | None,
    options: argparse.Namespace,
    like: Labels | None = None,
    classes: dict[int, str] | None = None,
) -> Labels:
    """Read labels, or predictions that are `like` them."""
    form = form or _format_of(path, are_predictions=like is not None)
    given: dict[str, Any] = {"like": like, "on_error": "skip" if options.skip_errors else "raise"}
    if classes is not None:
        if form not in ("coco", "yolo") and like is not None:
            raise ValueError(f"{path} names its classes. Leave out --classes and --classes-from.")
        given["classes"] = classes
    if form == "yolo":
        if not (task := options.task or _TASKS.get(options.target)):
            raise ValueError(f"{path} holds YOLO files. Say what their lines are with --task.")
        given |= {"task": task, "split": options.split}
        if like is None:  # which would lend its sizes
            given |= {"images": options.images, "resolution_wh": options.resolution}
    labels: Labels = getattr(gk.labels, f"read_{form}")(path, **given)
    for cause in labels.skipped[1:]:  # the reader's own warning has the first
        warnings.warn(f"also left out: {cause}", stacklevel=1)
    is_sized = form == "yolo" or like is not None or len(labels.resolution_wh) == len(labels)
    if is_sized or not (options.resolution or options.images):
        return labels
    sizes, names = {}, {}
    if options.images:
        import tempfile

        with tempfile.TemporaryDirectory() as no_labels:
            by_id = labels if form == "coco" else None  # the other formats' keys are stems
            found = gk.labels.read_yolo(no_labels, task="detect", images=options.images, like=by_id)
        sizes, names = found.resolution_wh, found.file_names
    if options.resolution:
        sizes = dict.fromkeys(labels, options.resolution)
    sizes |= labels.resolution_wh
    return gk.labels.Labels(labels, labels.classes, resolution_wh=sizes, file_names=names)


def _format_of(path: Path, *, are_predictions: bool) -> str:
    """Return the format that a path's name or content shows."""
    if not path.is_dir():
        path.stat()  # a missing file is the likelier mistake
        by_suffix = {".json": "coco", ".yaml": "yolo", ".yml": "yolo"}
        if form := by_suffix.get(path.suffix.lower()):
            return form
        raise ValueError(f"{path} is no .json file, data.yaml or folder. Pass one of those.")
    names = {name.lower() for name in os.listdir(path) if not name.startswith(".")}
    suffixes = {os.path.splitext(name)[1] for name in names}
    if any(re.fullmatch(r"task[12]_.+\.txt", name) for name in names):
        return "dota"
    if are_predictions:  # those of DOTA were named above, and VOC's XML has no scores
        return "yolo"
    if exported := next(path.glob(f"*/{_ROBOFLOW}"), None):
        raise ValueError(f"{path} holds COCO files. Pass one of them, such as {exported}.")
    is_yolo = names & {"classes.txt", "labels", "train", "val", "valid"} or ".yaml" in suffixes
    if ".xml" in suffixes:
        if ".txt" not in suffixes:
            return "voc"
    elif is_yolo:
        return "yolo"
    elif ".txt" not in suffixes:
        raise ValueError(f"{path} has no .txt or .xml files. Pass their folder, or a .json file.")
    other = "voc" if ".xml" in suffixes else "dota"
    raise ValueError(f"{path} could hold two formats. Pass --format {other} or --format yolo.")


def _class_names(
    options: argparse.Namespace, like: Labels | None, path: Path
) -> dict[int, str] | None:
    """Return the name of each id in the predictions, if a flag gives them. `like` is of `path`."""
    first = options.classes_from
    if options.classes:
        try:
            lines = options.classes.read_text("utf-8-sig").splitlines()
        except UnicodeDecodeError:
            raise ValueError(f"{options.classes} is not UTF-8 text. Save it as that.") from None
        return dict(enumerate(filter(None, map(str.strip, lines)), first or 0))
    if first is None:
        return None
    if like is None:
        raise ValueError("--classes-from needs the names. Pass --classes or --like too.")
    if all(name == str(number) for number, name in like.classes.items()):  # some may never occur
        return {number + first: name for number, name in like.classes.items()}
    # Roboflow's category 0 is a parent that no model learns. It often repeats a class's name.
    (number, parent), *others = like.classes.items()
    names = [name for _, name in others]
    has_parent = parent in names or (number == 0 and bool(names) and path.name == _ROBOFLOW)
    return dict(enumerate(names if has_parent else [parent, *names], first))


def _print(text: str) -> int:
    """Write the result, and return the exit status."""
    encoding = sys.stdout.encoding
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
    """Write one line to standard error. Text from users' files cannot steer the terminal."""
    text = str(message) or type(message).__name__
    for argument, flag in _FLAGS.items():
        text = re.sub(f"`{argument}`", flag, text)
    shown = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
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
    summary = "Score or convert COCO, DOTA, Pascal VOC and YOLO label files."
    parser = _Parser(prog="geomkit", description=summary, epilog=examples, **style)
    parser.add_argument("--version", action="version", version=f"geomkit {gk.__version__}")
    commands = parser.add_subparsers(required=True, metavar="{score,convert}")

    about = "score predictions against labels"
    score = commands.add_parser("score", help=about, epilog=_SCORE_EXAMPLES, **style)
    score.set_defaults(run=_score, steps=4)
    add = score.add_argument
    add("targets", type=Path, help="the labels: a .json file, a data.yaml or a folder")
    add("predictions", type=Path, help="the results: a .json file or a folder")
    add("--target", required=True, choices=_TASKS, help="the geometry to measure")
    add("--protocol", default="coco", choices=["coco", "voc07", "voc12"], help="default: coco")
    add("--iou", type=float, nargs="+", metavar="T", help="thresholds; default: the protocol's")
    add("--max-detections", type=_caps, metavar="N", help="COCO's cap of 100, or none")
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
    add("--min-iou", type=float, default=1.0, metavar="T", help="simplify YOLO segments this far")
    add("--like", type=Path, metavar="LABELS", help="take images and classes from these labels")
    add("--overwrite", action="store_true", help="replace files that exist")
    _add_reading(convert)
    return parser


def _add_reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading").add_argument
    formats, tasks = ["coco", "dota", "voc", "yolo"], ["detect", "obb", "segment"]
    add("--format", choices=formats, help="of the labels, if their path leaves it open")
    add("--task", choices=tasks, help="what YOLO lines hold; default: the --target")
    add("--split", default="val", help="of a YOLO data set; default: val")
    add("--images", type=Path, metavar="FOLDER", help="the images, for labels without sizes")
    add("--resolution", type=int, nargs=2, metavar=("W", "H"), help="the size of all images")
    add("--classes", type=Path, metavar="FILE", help="the model's class names, one a line")
    add(
        "--classes-from", type=int, metavar="ID", help="the id that the model gives the first class"
    )
    add("--skip-errors", action="store_true", help="leave out what cannot be read, with a warning")


def _caps(text: str) -> tuple[int, int, int | None]:
    if text.lower() != "none" and not (text.isdecimal() and int(text) > 10):
        raise argparse.ArgumentTypeError("pass a number above 10, or none")
    return 1, 10, int(text) if text.isdecimal() else None


if __name__ == "__main__":
    sys.exit(main())
