"""Find label files and images, and read their bytes or text within limits of size."""

from __future__ import annotations

import os
import re
import stat
from collections import Counter, deque
from collections.abc import Collection, Iterable
from itertools import takewhile
from pathlib import Path

# COCO's train set is 0.44 GiB of JSON.
MAX_JSON_BYTES = 2**32
MAX_TEXT_BYTES = 2**30
# For XML and YAML. VOC needs 5 levels, and a `data.yaml` 3.
MAX_DEPTH = 32
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".dng", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo"),
    *(".pfm", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"),
)
# The usual names of splits, such as `valid`, `Train`, `val2017` and `test-dev`.
SPLIT = re.compile(r"(train(ing)?|val(id|idation)?|test(ing|-dev)?)(\d{4})?", re.IGNORECASE)

# Label files name such images too, though no size is read from them.
_OTHER_IMAGE_SUFFIXES = (".dcm", ".exr", ".jxl", ".nii", ".npy")


def path_of(value: object, name: str, what: str) -> Path:
    """Return an argument as a path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass {what}.")
    return Path(value)


def under(folder: Path, suffixes: str | tuple[str, ...]) -> list[str]:
    """Return the sorted paths, relative and with `/`, of the files at any depth in a folder.

    Links are followed, but to no folder twice, and to none that holds this one.
    """
    found, seen, pending = [], set(folder.resolve().parents), deque([""])
    while pending:
        within = pending.popleft()
        if (place := (folder / within).resolve()) in seen:
            continue
        seen.add(place)
        for entry in sorted(os.scandir(folder / within), key=lambda entry: entry.name):
            if not entry.is_dir():
                # macOS leaves a binary `._name.txt` beside each file that it archives.
                if entry.name.lower().endswith(suffixes) and not entry.name.startswith("._"):
                    found.append(within + entry.name)
            elif not entry.name.startswith((".", "__MACOSX")):
                # Links wait, so that a folder goes by its own name.
                add = pending.append if entry.is_symlink() else pending.appendleft
                add(f"{within}{entry.name}/")
    return sorted(found)


def by_name(folder: Path, paths: Iterable[str]) -> dict[str, str]:
    """Return the whole path of each of a folder's files, by its relative one without the suffix."""
    named: dict[str, str] = {}
    for path in paths:
        name, whole = path.rpartition(".")[0], os.path.join(folder, os.path.normpath(path))
        if named.setdefault(name, whole) != whole:
            raise ValueError(
                f"{named[name]} and {whole} differ only in their extension, so they would stand "
                "for one image. Remove or rename one."
            )
    return dict(sorted(named.items()))


def label_files(folder: Path, suffix: str) -> dict[str, str]:
    """Return the path of each label file at any depth in a folder, by a name such as `day/1`."""
    named = by_name(folder, under(folder, suffix))
    others = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    if others and not named:
        raise ValueError(
            f"{folder} has no {suffix} files, only others such as {others[0]!r}. Pass the folder "
            "that holds the label files."
        )
    tops = {name.partition("/")[0] for name in named if "/" in name}
    if len(splits := sorted(filter(SPLIT.fullmatch, tops))) > 1:
        raise ValueError(
            f"{folder} holds the splits {', '.join(splits)}. Pass the folder of one, such as "
            f"{folder / splits[-1]}."
        )
    return named


def image_files(folder: Path) -> list[str]:
    """Return the relative paths of the images at any depth in a folder, but for hidden ones."""
    return [path for path in under(folder, IMAGE_SUFFIXES) if "/." not in f"/{path}"]


def without_suffix(name: str) -> str:
    """Return an image's name without its extension. `2024.01.02_cam` has none."""
    is_suffix = name.lower().endswith(IMAGE_SUFFIXES + _OTHER_IMAGE_SUFFIXES)
    return (is_suffix and name.rpartition(".")[0]) or name


def suffix(name: str) -> str:
    """Return what `without_suffix` leaves out."""
    return name.removeprefix(without_suffix(name))


def without_common_folder(names: Collection[str]) -> list[str]:
    """Return paths with `/` without the folders that they all begin with."""
    levels = zip(*(name.split("/")[:-1] for name in names), strict=False)
    shared = sum(len(own[0]) + 1 for own in takewhile(lambda own: len(set(own)) == 1, levels))
    return [name[shared:] for name in names]


def keys(names: Collection[str]) -> list[str]:
    """Return the last part of each name. Those that share it keep the folders that differ."""
    stems = [name.rpartition("/")[2] for name in names]
    uses = Counter(stems)
    shared = [name for name, stem in zip(names, stems, strict=True) if uses[stem] > 1]
    longer = iter(without_common_folder(shared))
    return [stem if uses[stem] == 1 else next(longer) for stem in stems]


def check_size(path: str | Path, limit: int) -> None:
    """Refuse what is not a file, or has over `limit` bytes."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # a device or a pipe may never end
        raise ValueError(f"{path} is not a regular file. Pass the label file itself.")
    if status.st_size > limit:
        raise ValueError(f"{path} has {status.st_size:,} bytes; the limit is {limit:,}. Split it.")


def contents(path: str | Path, limit: int) -> bytes:
    """Return the bytes of a file."""
    check_size(path, limit)
    with open(path, "rb", buffering=0) as file:
        return file.read()


def as_text(data: bytes, path: str | Path) -> str:
    r"""Return the contents of a file as text, with `\n` for every kind of line end."""
    try:
        text = data.decode().removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def text(path: str | Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a file."""
    return as_text(contents(path, limit), path)
