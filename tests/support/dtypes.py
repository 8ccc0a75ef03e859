"""NumPy's default integer, which has 32 bits on Windows before NumPy 2."""

import numpy as np


def widened(dtype):
    """Return int64 for the default integer, and any other dtype as it is."""
    return np.dtype(np.int64) if dtype == np.dtype(int) else dtype
