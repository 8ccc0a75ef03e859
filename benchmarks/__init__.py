"""geomkit beside its peers, for pytest-benchmark. See docs/performance.md."""

import os

# Each library reads its variable once, when it is loaded. Subprocesses inherit them.
for pool in ("OMP", "OPENBLAS", "MKL", "RAYON", "NUMBA"):
    os.environ[f"{pool}_NUM_THREADS"] = "1"
os.environ["OPENCV_FOR_THREADS_NUM"] = "1"
