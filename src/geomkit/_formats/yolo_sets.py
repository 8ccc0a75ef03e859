"""Find the label files, class names and images of a YOLO set: a folder, a root or a `data.yaml`."""

from __future__ import annotations

import os
import re
import reprlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from geomkit import _checks
from geomkit._formats import files, linking
from geomkit._formats.faults import Faults

# The names of ImageNet's 21,000 classes take half of this.
MAX_YAML_BYTES = 2**20
MAX_ALIASES = 100

_YAML_NAMES = ("data.yaml", "data.yml", "dataset.yaml")
NAMES_FILE = "classes.txt"
# What an export's root holds besides: Roboflow's notes, and lists of images.
_NOT_LABELS = re.compile(r"(classes|notes|readme.*|licen[sc]e|train|val|valid|test)\.txt", re.I)
_NULLS = ("", "~", "null", "Null", "NULL")


class Split(NamedTuple):
    """The files of a set, or of one split of it."""

    labels: list[str]  # the paths of the label files
    keys: list[str]  # the image of each
    names: dict[int, str] | None
    images: dict[str, str]  # the path of each image by key, if they are known

    def file_name(self, key: str) -> str:
        """Return the name of an image's file, with the folders that its key has."""
        return key + os.path.splitext(self.images[key])[1]


def find(folder: object, split: object, images: object, classes: object, faults: Faults) -> Split:
    """Return what the arguments of `read_yolo` point at."""
    path = files.path_of(folder, "folder", "the path of a folder or of a `data.yaml`")
    if not isinstance(split, str):
        raise TypeError(f'`split` is of type {type(split).__name__}. Pass a name, such as "val".')
    names = None if classes is None else linking.checked_classes(classes)
    image_folder = None if images is None else files.path_of(images, "images", "a folder's path")
    is_root = _is_root(path)
    if is_root:
        path = next((path / name for name in _YAML_NAMES if (path / name).is_file()), path)
    if path.is_file():
        if image_folder is not None:
            raise ValueError(f"{path} names the images itself. Leave out `images`.")
        return _from_yaml(path, split, names, faults)

    labels, own_images = _folders_in(path, split) if is_root else (path, None)
    paths = files.in_folder(labels, ".txt")
    lists = [own for own in paths if files.name_of(own).lower() == NAMES_FILE]
    paths = [own for own in paths if own not in lists]
    for listed in [path / "labels" / NAMES_FILE, path / NAMES_FILE] * is_root + lists:
        if classes is None and os.path.exists(listed):
            tidied = filter(None, map(linking.tidy, files.text(listed).split("\n")))
            names = dict(enumerate(tidied)) or None
    found = _images_in(image_folder or own_images) if image_folder or own_images else []
    if image_folder and not found:
        raise ValueError(f"{image_folder} has no images. Pass as `images` the folder that has.")
    return Split(paths, list(map(files.stem_of, paths)), names, _by_key(found))


def _is_root(path: Path) -> bool:
    """Return whether a path is a folder whose labels lie in folders within it."""
    if not path.is_dir():
        return False
    names = [name for name in os.listdir(path) if not name.startswith(".")]
    if any(name.lower().endswith(".txt") and not _NOT_LABELS.fullmatch(name) for name in names):
        return False
    folders = [path / name for name in names if (path / name).is_dir()]
    if any(name in names for name in _YAML_NAMES):
        return bool(folders) or not any(name.lower().endswith(".txt") for name in names)
    splits = [own for own in folders if own.name in ("train", "val", "valid", "test")]
    return any((own / "labels").is_dir() for own in (path, *splits))


def _folders_in(root: Path, split: str) -> tuple[Path, Path | None]:
    """Return the folders of the labels and of any images, in a root without a `data.yaml`."""
    spellings = [split, "valid"] if split == "val" else [split]
    layouts = [layout for name in spellings for layout in (("{}", name), (name, "{}"))]
    for layout in [*layouts, ("{}",)]:
        labels, images = (
            root.joinpath(*(kind if part == "{}" else part for part in layout))
            for kind in ("labels", "images")
        )
        if labels.is_dir():
            inner = [own.name for own in labels.iterdir() if own.is_dir()]
            if len(layout) == 2 or not {"train", "val", "valid", "test"} & set(inner):
                return labels, images if images.is_dir() else None
    raise ValueError(
        f"{root} has neither labels/{split} nor {split}/labels. Pass as `split` one that it has."
    )


def _from_yaml(path: Path, split: str, names: dict[int, str] | None, faults: Faults) -> Split:
    settings = _settings(path)
    entries = settings.get(split, "")
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise ValueError(
            f"{path}: `{split}` is {reprlib.repr(entries):.100}. Write a folder, a list of "
            "folders, or a .txt file that lists images."
        )
    if not (entries := [entry for entry in dict.fromkeys(entries) if entry not in _NULLS]):
        raise ValueError(
            f"{path} has no split {split!r}; its keys are {list(settings)!r:.200}. Pass as "
            "`split` one that names images."
        )
    base = settings.get("path", "")
    if not isinstance(base, str):
        raise ValueError(f"{path}: `path` is {reprlib.repr(base):.100}. Write one folder.")
    bases = [path.parent] if base in _NULLS else [_joined(path.parent, base), path.parent]

    found: list[str] = []
    folders: set[str] = set()  # where the labels of whole folders lie
    for entry in entries:
        place = _located(entry, bases, f"{path}: `{split}`")
        own = _images_in(place) if place.is_dir() else list(_listed_in(place, bases))
        if not own:
            raise ValueError(f"{path}: `{split}` names {place}, which has no images. Add them.")
        if place.is_dir():
            folders.update(os.path.dirname(_label_of(image)) for image in own)
        found += own
    images = _by_key(found)
    labels = {key: label for key, own in images.items() if os.path.exists(label := _label_of(own))}
    _warn_of_strays(path, found, set(labels.values()), folders, faults)
    names = _names(settings.get("names", ""), path) if names is None else names
    return Split(list(labels.values()), list(labels), names, images)


def _settings(path: Path) -> dict[str, Any]:
    """Return a YAML file's mapping. The base loader builds only text, lists and dicts."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise NotADirectoryError(f"{path} is neither a folder nor a .yaml file. Pass one of those.")
    yaml, text = (
        _checks.optional("yaml", "Reading YAML", "PyYAML"),
        files.text(path, MAX_YAML_BYTES),
    )
    depth = aliases = 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > files.MAX_DEPTH or aliases > MAX_ALIASES:
                raise ValueError(
                    f"{path} line {event.start_mark.line + 1}: the limits are {files.MAX_DEPTH} "
                    f"levels of nesting and {MAX_ALIASES} aliases. Write the values out plainly."
                )
        settings = yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise ValueError(f"{path} line {line + 1}: this is not YAML: {cause}. Fix it.") from None
    if not isinstance(settings, dict):
        raise ValueError(f"{path} is no `data.yaml`. Write lines such as `val: images/val`.")
    return settings


def _names(given: Any, path: Path) -> dict[int, str] | None:
    if given in _NULLS:
        return None
    named = {str(k): name for k, name in enumerate(given)} if isinstance(given, list) else given
    if not isinstance(named, dict) or not all(
        isinstance(linking.respelled(key), int) and isinstance(name, str)
        for key, name in named.items()
    ):
        raise ValueError(
            f"{path}: `names` is {reprlib.repr(given):.100}. Write a list of names, or lines "
            "such as `0: cat`."
        )
    return (
        dict(sorted((int(key), linking.tidy(name) or key) for key, name in named.items())) or None
    )


def _joined(folder: Path, written: str) -> Path:
    """Return a path from a file, which may have been written on Windows."""
    return folder / written.replace("\\", "/")


def _located(entry: str, bases: list[Path], where: str) -> Path:
    # Roboflow's paths begin with a `../` too many.
    spellings = entry, entry.replace("\\", "/").removeprefix("../")
    tried = list(dict.fromkeys(_joined(base, own) for base in bases for own in spellings))
    for place in filter(os.path.exists, tried):
        return place
    raise ValueError(
        f"{where} is {entry!r:.200}, but there is no {' or '.join(map(str, tried))}. Set `path` "
        "to the set's folder, absolute or relative to this file."
    )


def _images_in(folder: Any) -> list[str]:
    """Return the paths of the images in a folder and in those within it."""

    def fail(error: OSError) -> None:
        raise error

    found = []
    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        shown = (name for name in names if not name.startswith("."))
        found += [
            os.path.join(parent, n) for n in shown if n.lower().endswith(files.IMAGE_SUFFIXES)
        ]
    return sorted(found)


def _listed_in(listing: Path, bases: list[Path]) -> Iterator[str]:
    """Yield the paths in a text file, which are absolute or relative to it or to the set."""
    if listing.suffix.lower() != ".txt":
        raise ValueError(f"{listing} is neither a folder nor a .txt file of images. Name one.")
    for line in filter(None, map(str.strip, files.text(listing).split("\n"))):
        spellings = line, line.removeprefix("data/")  # CVAT writes the paths of Darknet's layout
        tried = [_joined(base, own) for own in spellings for base in (listing.parent, *bases)]
        yield str(next(filter(os.path.exists, tried), tried[0]))


def _label_of(image: str) -> str:
    """Return where an image's labels lie: the last folder named `images` is `labels` instead."""
    before, found, after = (os.sep + image).rpartition(f"{os.sep}images{os.sep}")
    moved = f"{before}{os.sep}labels{os.sep}{after}"[1:] if found else image
    return os.path.splitext(moved)[0] + ".txt"


def _by_key(paths: list[str]) -> dict[str, str]:
    """Return images by stem. Those that share a stem gain the folders that tell them apart."""
    by_place = {os.path.abspath(path): path for path in paths}
    uses = Counter(map(files.stem_of, by_place))
    shared = [os.path.dirname(place) for place in by_place if uses[files.stem_of(place)] > 1]
    top = os.path.commonpath(shared) if shared else ""
    images: dict[str, str] = {}
    for place, path in by_place.items():
        if uses[key := files.stem_of(place)] > 1:
            key = os.path.splitext(os.path.relpath(place, top))[0].replace(os.sep, "/")
        if images.setdefault(key, path) != path:
            raise ValueError(f"{images[key]} and {path} would share a label file. Rename one.")
    return images


def _warn_of_strays(
    path: Path, images: list[str], labels: set[str], folders: set[str], faults: Faults
) -> None:
    if not labels:
        faults.warnings.append(
            f"{path}: none of the {len(images):,} images has a label file, such as "
            f"{_label_of(images[0])}, so all are without objects."
        )
    strays = [
        os.path.join(folder, name)
        for folder in sorted(filter(os.path.isdir, folders))
        for name in sorted(os.listdir(folder))
        if name.lower().endswith(".txt") and not (name[0] == "." or _NOT_LABELS.fullmatch(name))
    ]
    if strays := [stray for stray in strays if stray not in labels]:
        faults.warnings.append(
            f"{path}: {len(strays):,} label files have no image, such as {strays[0]}, so they are "
            "no part of the split. Add their images, or remove them."
        )


shown_size = files.shown_size  # SWEEP
