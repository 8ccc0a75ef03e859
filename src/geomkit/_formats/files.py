"""Find label files and images, and read them: text within limits of size, and an image's size."""

from __future__ import annotations

import json
import os
import re
import stat
from collections import Counter, deque
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO, Any

from geomkit import _checks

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
SPLIT = re.compile(r"(train|training|val|valid|validation|test|testing)([\W\d_].*)?", re.IGNORECASE)

# Label files name such images too, though no size is read from them.
_OTHER_IMAGE_SUFFIXES = (".dcm", ".exr", ".jxl", ".nii", ".npy")
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "JPEG2000", "GIF", "PPM", "HEIF")
# The tag of TIFF and EXIF. From orientation 5 on, the stored rows are shown as columns.
_ORIENTATION, _SIDEWAYS = 274, (5, 6, 7, 8)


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


def keys(names: Collection[str]) -> list[str]:
    """Return the last part of each name, or the whole name where others end in that part too."""
    stems = [name.rpartition("/")[2] for name in names]
    uses = Counter(stems)
    return [stem if uses[stem] == 1 else name for stem, name in zip(stems, names, strict=True)]


def check_size(path: str | Path, limit: int) -> int:
    """Return the size of a file. Refuse what is not one, or has over `limit` bytes."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # a device or a pipe may never end
        raise ValueError(f"{path} is not a regular file. Pass the label file itself.")
    if status.st_size > limit:
        raise ValueError(f"{path} has {status.st_size:,} bytes; the limit is {limit:,}. Split it.")
    return status.st_size


def contents(path: str | Path, limit: int) -> bytes:
    """Return the bytes of a file."""
    check_size(path, limit)
    return Path(path).read_bytes()


def as_text(data: bytes, path: str | Path) -> str:
    r"""Return the contents of a file as text, with `\n` for every kind of line end."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None


def text(path: str | Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return the text of a file."""
    return as_text(contents(path, limit), path)


def shown_size(path: str | Path) -> tuple[int, int]:
    """Return the width and height of an image as it is shown, from its header alone."""
    try:
        check_size(path, 2**63)
        with open(path, "rb") as file:
            width, height, orientation = _header(file)
        if not 0 < min(width, height) <= max(width, height) <= _checks.MAX_CELLS:
            raise ValueError(f"it is given as {width} by {height}")
    except ImportError:
        raise
    except Exception as error:  # both libraries raise all kinds for a damaged header
        raise ValueError(
            f"{path}: the size of this image cannot be read ({str(error) or 'it is damaged'}). "
            "Replace it."
        ) from None
    return (height, width) if orientation in _SIDEWAYS else (width, height)


def _header(file: IO[bytes]) -> tuple[int, int, int | None]:
    """Return an image's stored width and height, and its orientation."""
    start = file.read(16)
    file.seek(0)
    if start.startswith((b"II", b"MM")):  # Pillow refuses the many bands of aerial images
        with _checks.optional("tifffile", "Reading the size of a TIFF").TiffFile(file) as tiff:
            page = tiff.pages.first
            return page.imagewidth, page.imagelength, page.tags.valueof(_ORIENTATION)
    pillow = _checks.optional("PIL.Image", "Reading the size of an image", "Pillow")
    pillow.init()
    # `Image.open` would refuse a large image, for the sake of pixels that are never loaded.
    for opener, accepts in filter(None, map(pillow.OPEN.get, _PILLOW_FORMATS)):
        if accepts(start) is True:
            image = opener(file, file.name)
            tags = pillow.Image.getexif(image)  # PNG's own method decodes the pixels
            return image.width, image.height, tags.get(_ORIENTATION)
    raise ValueError("its format is unknown")


# SWEEP: the rest goes once the readers use `label_files`.
def in_folder(folder: Path, suffix: str) -> list[str]:
    """Return the paths of the files with a suffix, by name. `Path` objects would be slow."""
    # macOS leaves `.DS_Store`, and a binary `._name.txt` beside each file that it archives.
    names = sorted(name for name in os.listdir(folder) if not name.startswith(("._", ".DS_Store")))
    prefix = str(folder / "_")[:-1]
    paths = [prefix + name for name in names if name.lower().endswith(suffix)]
    if names and not paths:
        raise ValueError(
            f"{folder} has no {suffix} files, only others such as {names[0]!r}. Pass the folder "
            "that holds the label files themselves."
        )
    return paths


def name_of(path: str) -> str:
    """Return the last part of a path on this system."""
    return path.rpartition(os.sep)[2]


def stem_of(path: str) -> str:
    """Return that without its extension."""
    name = name_of(path)
    return name.rpartition(".")[0] or name


def parsed(path: Path) -> Any:
    """Return the value in a JSON file."""
    data = contents(path, MAX_JSON_BYTES)
    try:
        return json.loads(data)
    except RecursionError:
        raise ValueError(f"{path} nests too deeply for COCO, which needs 5 levels.") from None
    except ValueError as error:
        start = getattr(error, "doc", "[").lstrip()[:30]
        if not start.startswith(("[", "{")):
            found = f"it starts with {start.splitlines()[0]!r}" if start else "it is empty"
            raise ValueError(
                f"{path} is not JSON: {found}. It must start with `{{` or `[`; remove what stands "
                "around the JSON, or export it again."
            ) from None
        raise ValueError(f"{path} is not JSON in UTF-8: {error}. Export it again.") from None
