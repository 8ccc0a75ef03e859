"""Turn files into JSON or text, within limits of size."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

# COCO's train set is 0.44 GiB of JSON.
MAX_JSON_BYTES = 2**32
MAX_TEXT_BYTES = 2**30


def path_of(value: object, name: str, what: str) -> Path:
    """Return an argument as a path."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass {what}.")
    return Path(value)


def parsed(path: Path) -> Any:
    """Return the value in a JSON file."""
    _check_size(path, MAX_JSON_BYTES)
    try:
        return json.loads(path.read_bytes())
    except RecursionError:
        raise ValueError(f"{path} nests too deeply for COCO, which needs 5 levels.") from None
    except ValueError as error:
        raise ValueError(f"{path} is not JSON in UTF-8: {error}. Export it again.") from None


def text(path: Path) -> str:
    r"""Return the text of a file, with `\n` for every kind of line end."""
    _check_size(path, MAX_TEXT_BYTES)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path} line {line}: this is not UTF-8. Save it as UTF-8.") from None


def text_files(folder: object) -> list[Path]:
    """Return the `.txt` files in a folder, by name."""
    path = path_of(folder, "folder", "the path of a folder")
    # macOS leaves `.DS_Store`, and a binary `._name.txt` beside each file that it archives.
    names = sorted(name for name in os.listdir(path) if not name.startswith(("._", ".DS_Store")))
    files = [path / name for name in names if name.lower().endswith(".txt")]
    if names and not files:
        raise ValueError(
            f"{path} has no .txt files, only others such as {names[0]!r}. Pass the folder that "
            "holds the label files themselves."
        )
    return files


def _check_size(path: Path, limit: int) -> None:
    size = path.stat().st_size
    if not path.is_file():  # a device or a pipe may never end
        raise ValueError(f"{path} is not a regular file. Pass the label file itself.")
    if size > limit:
        raise ValueError(f"{path} has {size:,} bytes; the limit is {limit:,}. Split it.")
