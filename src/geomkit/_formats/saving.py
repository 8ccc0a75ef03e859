"""Name the files of a set and put them on disk: all of them or none, and only in their folder."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from unicodedata import normalize

from geomkit._formats import files, linking
from geomkit._formats.table import LabelSet

HOW_TO_RENAME = "Give it another name by `Labels(labels, classes, file_names=..., ...)`."
NOT_ON_WINDOWS = '<>:"|?*'
# Control characters, line breaks, and halves of a character, which UTF-8 cannot hold.
UNPRINTABLE = "\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"

_MOST_BYTES = 255  # in a file's name, on the usual file systems
_UNFIT = re.compile(f"[{UNPRINTABLE}]")
_UNFIT_ON_WINDOWS = re.compile(
    rf"[{NOT_ON_WINDOWS}]|^(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9¹²³]) *\.", re.IGNORECASE
)
_IS_WINDOWS = os.name == "nt"
_A_NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)


def image_names(table: LabelSet) -> list[str]:
    """Return the stem of each image's file name, or else its key without folders or `.jpg`.

    A label finds its image by this name, so one that is unfit is refused, never mended.
    """
    names = []
    file_names = table.file_names or [""] * len(table.keys)
    for key, file_name in zip(table.keys, file_names, strict=True):
        given = file_name or str(key)
        has_extension = file_name or given.lower().endswith(files.IMAGE_SUFFIXES)
        name = linking.stem(given if has_extension else f"{given}.txt")
        if not is_file_name(f"{name}.txt") or given.endswith(("/", "\\")) or not given:
            raise ValueError(
                f"Image {key!r:.100} would be named {name!r:.100}, which no label file can be "
                f"named after here. {HOW_TO_RENAME}"
            )
        names.append(name)
    require_distinct(list(map(on_any_disk, names)), table.keys, "images", HOW_TO_RENAME)
    return names


def is_file_name(name: str) -> bool:
    """Return whether a name without slashes suits a file on this system, and our readers."""
    if _UNFIT.search(name) or (_IS_WINDOWS and _UNFIT_ON_WINDOWS.search(name)):
        return False
    return len(name.encode()) <= _MOST_BYTES and not name.startswith(("._", ".DS_Store"))


def on_any_disk(name: str) -> str:
    """Return a name as a disk sees it that ignores case and how accents are spelled."""
    return normalize("NFD", name).upper().casefold()


def require_distinct(
    written: Sequence[object], given: Sequence[object], what: str, fix: str
) -> None:
    """Refuse two of the `given` images or classes that would be `written` alike."""
    first: dict[object, int] = {}
    for place, name in enumerate(written):
        if (other := first.setdefault(name, place)) != place:
            raise ValueError(
                f"The {what} {given[other]!r:.100} and {given[place]!r:.100} would both be written "
                f"as {name!r:.100}, so one must change. {fix}"
            )


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse to put a file where one is, unless told to, or where anything else is."""
    if path.exists() and not path.is_file():
        raise FileExistsError(f"{path} exists, and is not a regular file. Pass another path.")
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} exists. Pass another path, or `overwrite=True`.")


def save_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Write a file beside its place, and then move it there in one step."""
    check_file(path, overwrite)
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _unused(path.parent)
    try:
        _create(draft, content)
        with suppress(FileNotFoundError):
            shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def save_folder(folder: Path, names: list[str], contents: Iterable[bytes], overwrite: bool) -> None:
    """Write `.txt` files to a hidden folder as their `contents` come, and then move them all."""
    _check_folder(folder, names, overwrite)
    is_new = not folder.exists()
    home = folder.parent if is_new else folder  # on the disk where the files will be
    home.mkdir(parents=True, exist_ok=True)
    draft = _unused(home)
    try:
        draft.mkdir()
        prefix = f"{draft}{os.sep}"
        for name, content in zip(names, contents, strict=True):
            _create(prefix + name, content)
        if is_new:
            draft.rename(folder)
        else:
            _swap(draft, folder, names)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _check_folder(folder: Path, names: list[str], overwrite: bool) -> None:
    if not os.path.lexists(folder):
        return
    if not folder.is_dir():
        raise FileExistsError(f"{folder} exists, and is not a folder. Pass another path.")
    there = sorted(os.listdir(folder))
    if there and not overwrite:
        raise FileExistsError(
            f"{folder} has files, such as {there[0]!r}. Pass another folder, or `overwrite=True`."
        )
    ours = set(names)
    for name in ours.intersection(there):
        check_file(folder / name, overwrite)
    labels = [name for name in there if name.lower().endswith(".txt") and name[:2] != "._"]
    if stale := [name for name in labels if name not in ours]:
        raise FileExistsError(
            f"{folder} has {len(stale):,} .txt files that this set does not replace, such as "
            f"{stale[0]!r}. They would be read as part of it. Remove them, or pass another folder."
        )


def _swap(draft: Path, folder: Path, names: list[str]) -> None:
    """Move the old files aside and the new ones in, or else put everything back.

    All the old go before any new one comes, so even a killed process never leaves a mix of both.
    """
    aside = _unused(folder, "old")
    new, place, old = (f"{each}{os.sep}" for each in (draft, folder, aside))
    try:
        aside.mkdir()
        for name in names:
            with suppress(FileNotFoundError):
                os.rename(place + name, old + name)
                shutil.copymode(old + name, new + name)
        for name in names:
            os.rename(new + name, place + name)
    except BaseException:
        # The disk says what has moved, since Ctrl-C may come between any two steps.
        for name in names:
            if not os.path.lexists(new + name):
                os.unlink(place + name)
            if os.path.lexists(old + name):
                os.rename(old + name, place + name)
        with suppress(FileNotFoundError):
            aside.rmdir()
        raise
    shutil.rmtree(aside, ignore_errors=True)


def _create(path: str | Path, content: bytes) -> None:
    """Write a new file, in half the system calls of `open`."""
    file, rest = os.open(path, _A_NEW_FILE, 0o666), memoryview(content)
    try:
        while rest:
            rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


def _unused(folder: Path, kind: str = "new") -> Path:
    """Return a hidden name. What `tempfile` makes, only its owner could read."""
    return folder / f".geomkit-{kind}-{os.urandom(6).hex()}"
