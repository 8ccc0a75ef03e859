"""Which backend does the work, and on how many threads."""

from __future__ import annotations

import numpy as np

from geomkit import _core
from geomkit._core import threads

__all__ = ["backend", "get_num_threads", "set_num_threads"]


def backend() -> str:
    """Return `"native"` if the compiled core does the work, else `"numpy"`.

    The results are the same. Installing builds the core, and importing warns if that failed. Before
    geomkit is imported, the environment variable `GEOMKIT_BACKEND` can demand either.

    Examples:
        >>> backend() in ("native", "numpy")
        True
    """
    return _core.BACKEND


def get_num_threads() -> int:
    """Return the most threads that one call may use.

    Until `set_num_threads` is called, that is `OMP_NUM_THREADS` if it is set, else the number of
    cores that this process may run on. From Python 3.13, `PYTHON_CPU_COUNT` overrides that number.

    Examples:
        >>> get_num_threads() >= 1
        True
    """
    return threads.limit()


def set_num_threads(n: int | None) -> None:
    """Let each later call in this process use at most `n` threads, its own included.

    Only the compiled core uses more than one, and only for overlaps that take milliseconds.
    Results do not depend on it. OpenCV's own threads are not affected.

    Args:
        n: 1 or more, or None to go back to the default.

    Raises:
        TypeError: If `n` is not an int.
        ValueError: If `n` is below 1.

    Examples:
        >>> set_num_threads(1)
        >>> get_num_threads()
        1
        >>> set_num_threads(None)
    """
    if n is not None:
        if isinstance(n, bool) or not isinstance(n, int | np.integer):
            raise TypeError(f"`n` is {n!r}. Pass an int, such as 1.")
        if n < 1:
            raise ValueError(f"`n` is {n}. Pass 1 or more, or None for the default.")
    threads.chosen_limit = None if n is None else int(n)
