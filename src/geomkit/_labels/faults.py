"""Errors that name the file, and the line or annotation, that a row came from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

Where: TypeAlias = Callable[[int], str]  # what an error calls a row


def require(good: ArrayLike, where: Where, problem: str) -> None:
    """Raise a `ValueError` for the first row that is not `good`."""
    if not np.all(good):
        raise ValueError(f"{where(int(np.argmin(good)))}: {problem}")


@contextmanager
def as_bad_values() -> Iterator[None]:
    """Raise a `ValueError` for what a check calls a wrong type: in a file, it is damage."""
    try:
        yield
    except TypeError as error:
        raise ValueError(*error.args) from None
