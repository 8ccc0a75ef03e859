"""The layouts of YOLO sets: find a split's labels, images and class names, or add a split."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from operator import itemgetter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints
from geomkit._formats import files, linking, pictures, saving
from geomkit._formats.linking import Classes
from geomkit._formats.reading import Faults
from geomkit._wording import either

# The names of ImageNet's 21,000 classes take half of this.
MAX_YAML_BYTES = 2**20
MAX_ALIASES = 100
NAMES_FILE = "classes.txt"
SETTINGS_FILES = ("data.yaml", "data.yml", "dataset.yaml", "obj.data")
DARKNET_NAMES = ("_darknet.labels", "obj.names", "../obj.names")

# What an export's root holds besides: notes, and lists of images.
_NOT_LABELS = re.compile(rf"(classes|notes|readme.*|licen[sc]e|{files.SPLIT.pattern})\.txt", re.I)
_OTHER_SETTINGS = ("path", "names", "nc", "download", "kpt_shape", "flip_idx", "channels")
_NULLS = ("", "~", "null", "Null", "NULL")


class Split(NamedTuple):
    """The files of a set, or of one split of it."""

    labels: dict[str, str]  # the path of each label file, by its image's name, such as `day/1`
    folder: Path  # where the paths in `images` start
    images: list[str]  # such as `day/1.jpg`. One that a file lists may be absent.
    names: dict[int, str] | None = None
    keypoints: int = 0  # how many numbers follow each box


class Layout:
    """What a path holds: a `data.yaml` or Darknet's `obj.data`, a root, or a folder of labels.

    Attributes:
        root: The folder.
        file: That which describes the set, or else the folder.
        settings: What that file says, but for empty values.
    """

    def __init__(self, path: Path) -> None:
        self.root = self.file = path
        self._is_plain = False
        if path.is_file():
            self.root = path.parent
        else:
            names = [name for name in os.listdir(path) if not name.startswith(".")]
            self.file = next((path / name for name in SETTINGS_FILES if name in names), path)
            texts = [name for name in names if name.lower().endswith(".txt")]
            if self.file == path or not any((path / name).is_dir() for name in names):
                self._is_plain = not all(map(_NOT_LABELS.fullmatch, texts))
        given = {} if self.file == self.root else _settings(self.file)
        self.settings = {name: value for name, value in given.items() if value not in _NULLS}

    def splits(self, wanted: str | None = None) -> dict[str, list[str] | Path]:
        """Return each split's entries in the settings, or else its folder of labels.

        A split is known by its usual name, or by being `wanted` or beside one that is known.
        """

        def is_split(name: str) -> bool:
            return name == wanted or bool(files.SPLIT.fullmatch(name))

        if self._is_plain:
            return {}
        listed = {
            name: self._entries(name)
            for name, value in self.settings.items()
            if is_split(name) or value == f"{name}.txt"
        }
        if listed := {name: entries for name, entries in listed.items() if entries}:
            return dict(listed)
        for pattern, part in (("labels/*", -1), ("*/labels", -2), ("*", -1)):
            found = {own.parts[part]: own for own in sorted(self.root.glob(pattern))}
            found = {name: own for name, own in found.items() if name[0] != "." and own.is_dir()}
            if pattern == "*" and any(map(is_split, found)):  # they may hold only images
                found = {name: own for name, own in found.items() if files.under(own, ".txt")}
            if any(map(is_split, found)):
                return dict(found)
        return {}

    def distinct_splits(self) -> list[str]:
        """Return the names of the splits, with one name for those of the same files."""
        return list({str(own): name for name, own in self.splits().items()}.values())

    def split(self, wanted: str | None, faults: Faults) -> Split:
        """Return the files of the split that is `wanted`, or else of the only one, or of `val`."""
        splits = self.splits(wanted)
        if wanted is None and not splits:
            labels = self.root / "labels"
            return self._in_folder(labels if labels.is_dir() and not self._is_plain else self.root)
        spellings = ["val", "valid", "validation"] if wanted in (None, "val") else []
        chosen = [name for name in splits if name.lower() in spellings]
        if wanted is None and len(distinct := self.distinct_splits()) == 1:
            chosen = distinct
        chosen = [wanted] if wanted in splits else chosen
        if not chosen:
            flag = either("`split`", "--split")
            fix = f"Pass as {flag} one of {', '.join(splits)}" if splits else f"Leave out {flag}"
            raise ValueError(f"{self.file} has no split {wanted or 'val'!r}. {fix}.")
        own = splits[chosen[0]]
        return self._in_folder(own) if isinstance(own, Path) else self._listed(own, faults)

    def places(self, written: str, *beside: Path) -> Iterator[Path]:
        """Yield where a path in a file may lead, the likeliest first.

        The path may be that of another machine or another layout. So ever shorter tails of it are
        tried too, but none that loses the name of a split.
        """
        base = self.settings.get("path", "")
        if not isinstance(base, str):
            raise ValueError(f"{self.file}: `path` is {reprlib.repr(base):.100}. Write one folder.")
        base, written = base.replace("\\", "/"), written.replace("\\", "/")
        homes = [*beside, *([self.root / base, Path(base)] if base else []), self.root]
        yield from (home / written for home in homes)
        parts = PurePosixPath(base, written).parts
        splits = [place for place, part in enumerate(parts) if files.SPLIT.fullmatch(part)]
        for first in range(1, max(splits, default=len(parts) - 1) + 1):
            yield from (home.joinpath(*parts[first:]) for home in homes)
        yield Path(written)

    def _entries(self, split: str) -> list[str]:
        entries = self.settings[split]
        entries = [entries] if isinstance(entries, str) else entries
        if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
            raise ValueError(
                f"{self.file}: `{split}` is {reprlib.repr(entries):.100}. Write a folder, a list "
                "of folders, or a .txt file that lists images."
            )
        return entries

    def located(self, written: str) -> Path:
        """Return what the settings name. A folder of images may be absent, if it has labels."""
        places = list(self.places(written))
        for place in places:
            if place.exists() or _swapped(place).is_dir():
                return place
        raise ValueError(
            f"{self.file} names {written!r:.200}, but there is no {places[0]}. Correct that line, "
            "or set `path` to the set's folder."
        )

    def _in_folder(self, labels: Path) -> Split:
        """Return the split in a folder of labels. In a root and in Darknet's, the images count."""
        parts = labels.relative_to(self.root).parts
        folder = self.root.joinpath(*("images" if part == "labels" else part for part in parts))
        is_known = parts or any((labels / name).is_file() for name in DARKNET_NAMES)
        images = files.image_files(folder) if is_known and folder.is_dir() else []
        return Split(_without_lists(files.label_files(labels, ".txt")), folder, images)

    def _listed(self, entries: list[str], faults: Faults) -> Split:
        """Return the split that some folders of images and lists of images make up."""
        labels: dict[str, str] = {}
        images: list[str] = []
        folders: set[str] = set()
        for place in map(self.located, entries):
            if place.is_file():
                for image, label in self._lines_of(place, faults):
                    folders.add(os.path.dirname(image))
                    images.append(image)
                    labels |= {files.without_suffix(image): label} if label else {}
                continue
            place = place / "images" if (place / "images").is_dir() else place
            own = files.image_files(place) if place.is_dir() else []
            found = next(filter(None, map(_labels_in, _label_folders(place))), {})
            if not own and not found:
                raise ValueError(f"{self.file} names {place}, which has no images. Add them.")
            folders.add(top := os.path.abspath(place))
            images += [os.path.join(top, image) for image in own]
            labels |= {os.path.join(top, name): path for name, path in found.items()}
        top = os.path.commonpath(folders or [self.root])

        def within(path: str) -> str:
            return path[len(top) :].replace(os.sep, "/").lstrip("/")

        labels = {within(name): path for name, path in sorted(labels.items())}
        return Split(labels, Path(top), sorted(set(map(within, images))))

    def _lines_of(self, listing: Path, faults: Faults) -> Iterator[tuple[str, str]]:
        """Yield the absolute path of each image that a file lists, and of any label file."""
        if listing.suffix.lower() != ".txt":
            raise ValueError(f"{listing} is neither a folder nor a .txt file of images. Name one.")

        @cache
        def homes(written: str) -> list[tuple[str, list[Path]]]:
            places = (own.parent for own in self.places(f"{written}_", listing.parent))
            found = ((os.path.abspath(own), _label_folders(own)) for own in dict.fromkeys(places))
            return [(place, labels) for place, labels in found if labels]

        lines = enumerate(map(str.strip, files.text(listing).split("\n")), 1)
        for number, line in filter(itemgetter(1), lines):
            name = re.split(r"[/\\]", line)[-1]
            for place, folders in homes(line.removesuffix(name)):
                tried = (os.path.join(own, f"{files.without_suffix(name)}.txt") for own in folders)
                image, label = os.path.join(place, name), next(filter(os.path.isfile, tried), "")
                if label or os.path.isfile(image):
                    yield image, label
                    break
            else:
                faults.note(
                    (-1, number),
                    f"{listing} line {number}: there is neither the image {line!r:.200} nor a "
                    "label file for it. Add one, or remove that line.",
                )

    def names(self, labels: Iterable[str]) -> dict[int, str] | None:
        """Return the class names in the settings, or else in the file nearest to the `labels`."""
        if (given := self.settings.get("names")) is None:
            folders = sorted(map(Path, set(map(os.path.dirname, labels))))
            lists = [own for own in map(self._nearest_list, folders or [self.root]) if own]
            by_names = {tuple(listed_names(own)): own for own in dict.fromkeys(lists)}
            if len(by_names) > 1:
                one, other, *_ = by_names.values()
                raise ValueError(f"{one} and {other} number the classes differently. Keep one.")
            given = list(next(iter(by_names), ()))
        elif isinstance(given, str) and self.file.suffix == ".data":
            given = listed_names(self.located(given))
        named = {str(k): name for k, name in enumerate(given)} if isinstance(given, list) else given
        if not isinstance(named, dict) or not all(
            key.isdecimal() and isinstance(name, str) for key, name in named.items()
        ):
            raise ValueError(
                f"{self.file}: `names` is {reprlib.repr(given):.100}. Write a list of names, or "
                "lines such as `0: cat`."
            )
        by_id = sorted((int(key), _checks.tidy_name(name) or key) for key, name in named.items())
        return dict(by_id) or None

    def _nearest_list(self, folder: Path) -> Path | None:
        homes = [own for own in folder.parents if own.is_relative_to(self.root)]
        tried = (own / name for own in (folder, *homes) for name in (NAMES_FILE, *DARKNET_NAMES))
        return next(filter(Path.is_file, tried), None)

    def keypoints(self) -> int:
        """Return how many numbers of key points follow each box."""
        shape = self.settings.get("kpt_shape", ["0", "0"])
        is_pair = isinstance(shape, list) and len(shape) == 2
        if not (is_pair and all(isinstance(own, str) and own.isdecimal() for own in shape)):
            raise ValueError(
                f"{self.file}: `kpt_shape` is {reprlib.repr(shape):.100}. Write two numbers, such "
                "as `[17, 3]`."
            )
        return int(shape[0]) * int(shape[1])


def find(path: Path, split: object, images: object, classes: object, faults: Faults) -> Split:
    """Return what the arguments of `read_yolo` point at."""
    layout = Layout(path)
    found = layout.split(checked_split(split), faults)
    if images is not None:
        folder, given = pictures.in_folder(images)
        if found.images:  # the set says which of them belong to the split
            stems = set(map(linking.stem, found.images))
            given = [image for image in given if linking.stem(image) in stems]
        found = found._replace(folder=folder, images=given)
    if found.images and not found.labels and layout.settings:
        faults.warnings.append(
            f"{layout.file}: none of the {len(found.images):,} images has a label file."
        )
    if classes is None:
        names = layout.names(found.labels.values())
    else:
        names = linking.checked_classes(classes)
    return found._replace(names=names, keypoints=layout.keypoints())


def checked_split(split: object) -> str | None:
    """Return the argument `split`."""
    if split is None or isinstance(split, str):
        return split
    raise TypeError(f'`split` is of type {type(split).__name__}. Pass a name, such as "val".')


def listed_names(path: Path) -> list[str]:
    """Return the class names in a file that has one a line."""
    return list(filter(None, map(_checks.tidy_name, files.text(path).split("\n"))))


def _swapped(images: Path) -> Path:
    """Return Ultralytics' folder of labels: the last folder named `images` is `labels` instead."""
    before, found, after = f"/{Path(os.path.abspath(images)).as_posix()}/".rpartition("/images/")
    return Path(f"{before}/labels/{after}"[1:]) if found else images


def _label_folders(images: Path) -> list[Path]:
    """Return the folders that may hold the labels of some images. Darknet's is their own."""
    return list(filter(Path.is_dir, [_swapped(images), _swapped(images.resolve()), images]))


def _labels_in(folder: Path) -> dict[str, str]:
    return _without_lists(files.by_name(folder, files.under(folder, ".txt")))


def _without_lists(named: dict[str, str]) -> dict[str, str]:
    ending = f"/{NAMES_FILE}"
    return {name: own for name, own in named.items() if not f"/{name}.txt".lower().endswith(ending)}


def _settings(path: Path) -> dict[str, Any]:
    """Return what a file says of a set."""
    if path.suffix.lower() not in (".yaml", ".yml", ".data"):
        raise NotADirectoryError(f"{path} is neither a folder nor a .yaml file. Pass one of those.")
    text = files.text(path, MAX_YAML_BYTES)
    if path.suffix.lower() != ".data":
        return _parsed(text, path)
    pairs = (line.partition("=") for line in text.split("\n"))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _parsed(text: str, path: Path) -> dict[str, Any]:
    """Return a YAML file's mapping. The base loader builds only text, lists and dicts."""
    yaml = _checks.optional("yaml", "Reading YAML", "PyYAML")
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


class DataSet:
    """A data set for Ultralytics, which may not exist yet, and the split that it is to get.

    Attributes:
        names: The classes that its other splits have.
        images: The folder of the split's images.
    """

    def __init__(self, root: Path, split: str) -> None:
        if not re.fullmatch(r"\w[\w.-]*", split) or split in _OTHER_SETTINGS:
            flag = either("`split`", "--as-split")
            raise ValueError(f"{flag} is {split!r:.60}. Pass a plain name, such as train or val.")
        self._root, self._split = (root := Path(os.path.realpath(root))), split
        self.images, self._file = root / "images" / split, root / "data.yaml"
        self._text = self._read()
        self._settings = _parsed(self._text, self._file) if self._text else {}
        layout = Layout(self._file if self._text else root) if root.is_dir() else None
        others = set(layout.splits() if layout else ()) - {split}
        self.names = (layout.names([]) if layout and (self._text or others) else None) or {}
        if others and not self.names:
            raise ValueError(
                f"{root} has other splits, but does not name their classes. Add `names` to "
                f"{self._file}, so that all splits number them alike."
            )

    def numbered(self, own: dict[int, str]) -> tuple[dict[int, str], Ints]:
        """Return all classes, and the id among them of each of a split's `own`, in their order."""
        names = list(own.values())
        if not self.names or names == list(self.names.values()):
            classes = self.names or dict(enumerate(names))
            return classes, np.array(list(classes), np.int64)
        known = Classes(self.names, declared=True)
        if all(map(str.isdecimal, names)) != all(map(str.isdecimal, self.names.values())) and names:
            raise ValueError(
                f"Of {self._file} and this split, one names its classes and the other has only "
                f"numbers. Name both alike: in that file, or by {either('`classes`', '--classes')}."
            )
        added: dict[str, int] = {}
        ids, free = [], max(self.names) + 1
        for name in names:
            found = known.named(name, names)
            ids.append(found[0] if found else added.setdefault(name, free + len(added)))
        classes = self.names | {number: name for name, number in added.items()}
        return classes, np.array(ids, np.int64)

    def add(
        self,
        names: list[str],
        labels: Iterable[bytes],
        images: list[Path],
        classes: dict[int, str],
        overwrite: bool,
    ) -> list[str]:
        """Write the `labels` of the images with these `names`, and return all files' paths."""
        root, split = self._root, self._split
        texts = [f"{name}.txt" for name in names]
        wanted = {
            name + own.suffix: own.resolve() for name, own in zip(names, images, strict=False)
        }
        # An image that is in its place already may be the source's own.
        links = {name: own for name, own in wanted.items() if (self.images / name).resolve() != own}
        # Ultralytics starts at `path`, or else beside the file.
        is_beside = self._settings.get("path", "") in _NULLS
        entry = f"images/{split}" if is_beside else self.images.as_posix()
        is_elsewhere = self._settings.get(split, "") not in (*_NULLS, entry, f"images/{split}")

        def check() -> None:
            if self._read() != self._text:
                raise FileExistsError(f"Another writer has changed {self._file}. Write again.")
            if is_elsewhere and not overwrite:
                raise saving.taken(f"{self._file} has a split {split!r} elsewhere")
            saving.check_folder(root / "labels" / split, texts, overwrite)
            if links:
                saving.check_folder(self.images, wanted, overwrite, files.IMAGE_SUFFIXES)
            for name in links:
                if (own := self.images / name) in sources:
                    raise FileExistsError(f"{own} is another of the source's images. Rename it.")

        sources = set(wanted.values())
        paths = [f"labels/{split}/{name}" for name in texts]
        paths += [*(f"images/{split}/{name}" for name in links), self._file.name]
        changes: dict[str, Any] = {split: entry}
        if classes != self.names or "names" not in self._settings:
            changes |= {"names": classes} | ({"nc": len(classes)} if "nc" in self._settings else {})
        saving.save(root, paths, chain(labels, links.values(), [self._changed(changes)]), check)
        return paths

    def _read(self) -> str:
        return files.text(self._file, MAX_YAML_BYTES) if self._file.exists() else ""

    def _changed(self, changes: dict[str, Any]) -> bytes:
        """Return the file with some settings written anew, and its other lines as they are."""
        yaml = _checks.optional("yaml", "Writing YAML", "PyYAML")
        text = self._text.removesuffix("\n") + "\n" if self._text else ""
        # Ultralytics wants both, even if one is empty.
        text += "".join(f"{name}:\n" for name in ("train", "val") if name not in self._settings)
        for name, value in changes.items():
            keys = [key for key, _ in yaml.compose(text, yaml.BaseLoader).value]
            starts = [*(key.start_mark.index for key in keys), len(text), len(text)]
            place = {key.value: k for k, key in enumerate(keys)}.get(name, len(keys))
            start, stop = starts[place : place + 2]
            comments = "".join(re.findall(r"(?m)^#.*\n", text[start:stop]))
            line = yaml.safe_dump({name: value}, allow_unicode=True)
            text = text[:start] + line + comments + text[stop:]
            _parsed(text, self._file)  # refuses a style that cannot be added to
        return text.encode()
