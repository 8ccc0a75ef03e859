"""Find label files, and turn them into bytes, text or JSON within limits of size."""

from __future__ import annotations

import json
import os
import stat
from importlib import import_module
from pathlib import Path
from typing import Any

# COCO's train set is 0.44 GiB of JSON.
MAX_JSON_BYTES = 2**32
MAX_TEXT_BYTES = 2**30
# For XML and YAML. VOC needs 5 levels, and a `data.yaml` 3.
MAX_DEPTH = 32
IMAGE_SUFFIXES = (
    *(".avif", ".bmp", ".dng", ".gif", ".heic", ".jfif", ".jp2", ".jpeg", ".jpg", ".mpo"),
    *(".pfm", ".png", ".tif", ".tiff", ".webp"),
)


def path_of(value: object, name: str, what: str) -> Path:
    """Return an argument as a path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass {what}.")
    return Path(value)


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
    size = check_size(path, limit)
    # `open` makes twice the system calls, which is much of the time of 10,000 small files.
    descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        data = os.read(descriptor, min(size + 1, MAX_TEXT_BYTES))
    finally:
        os.close(descriptor)
    return data if len(data) == size else Path(path).read_bytes()


def as_text(data: bytes, path: str | Path) -> str:
    r"""Return the contents of a file as text, with `\n` for every kind of line end."""
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None


def text(path: str | Path, limit: int | None = None) -> str:
    """Return the text of a file."""
    return as_text(contents(path, limit or MAX_TEXT_BYTES), path)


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


def optional(module: str, package: str, job: str) -> Any:
    """Return a module of the extra `labels`."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{job} needs {package}, which is part of geomkit's extra `labels`. Run "
            f"`pip install {package}`."
        ) from error
