"""Text tables and labels for charts, in which users' names stay plain text."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for matplotlib's texts
MOST_CLASSES_PRINTED = 100
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # controls, format marks, surrogates, line breaks
_LONGEST_IN_A_CHART = 40  # characters; a longer label would leave the axes no room


def optional(module: str) -> Any:
    """Return a module that geomkit does not depend on."""
    try:
        return import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"This needs {package}. Run `pip install {package}`.") from error


def plain(name: object) -> str:
    r"""Return a name with what a terminal would obey spelled out.

    Examples:
        >>> print(plain("café\n\x1b[2J"))
        café\n\x1b[2J
    """
    return "".join(
        ascii(letter)[1:-1] if unicodedata.category(letter) in _UNPRINTABLE else letter
        for letter in str(name)
    )


def shortened(name: object) -> str:
    """Return a name that fits beside a chart."""
    text = plain(name)
    return text if len(text) <= _LONGEST_IN_A_CHART else text[: _LONGEST_IN_A_CHART - 1] + "…"


def as_plain_text(texts: Iterable[Any], names: Iterable[object]) -> None:
    """Write names into a chart's finished texts.

    Given earlier, matplotlib would hide a name that starts with _, and typeset one with $.
    """
    for text, name in zip(texts, names, strict=True):
        text.set(text=plain(name), **PLAIN)


def text_table(heads: list[str], rows: Iterable[tuple[str, Sequence[float]]]) -> list[str]:
    """Return the lines of a table of named rows. Ints are counts, and a score of -1 is a dash."""
    lines = [("", heads), *((plain(name), list(map(_cell, values))) for name, values in rows)]
    first = max(_width(name) for name, _ in lines)
    width = max(len(cell) for _, cells in lines for cell in [*cells, "0.0000"]) + 2
    return [
        name + " " * (first - _width(name)) + "".join(cell.rjust(width) for cell in cells)
        for name, cells in lines
    ]


def _cell(value: float) -> str:
    if value < 0:
        return "-"
    return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def _width(text: str) -> int:
    """Return the columns that a terminal takes: two for a Chinese character, for one."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
