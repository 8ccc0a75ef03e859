"""Small calls, where the fixed cost is most of the time."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import pytest

from benchmarks import samples
from benchmarks.groups import against
from tests.support import scenes


@against("supervision")
def test_build_filter_and_merge(group):
    xyxy = scenes.envelopes(scenes.scatter(30)).astype(np.float32)
    scores, class_id = scenes.scores(30).astype(np.float32), np.arange(30) % 3
    data = {"class_name": np.array(["car", "van", "bus"])[class_id]}

    def frame(library):
        found = library.Detections(xyxy, None, scores, class_id, data=data)
        return library.Detections.merge([found[found.confidence > 0.5], found[found.area > 2000]])

    calls = samples.in_both(lambda library: partial(frame, library))
    group.time("Build, filter and merge 30 detections", calls, answer=lambda found: found.xyxy)


@against("numpy")
@pytest.mark.benchmark(timer=time.perf_counter)
def test_import(group, tmp_path):
    """With cached bytecode for both, as after an installation."""
    caching = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path)}
    start = partial(subprocess.check_call, env=os.environ | caching)
    calls = {
        name: partial(start, [sys.executable, "-c", f"import {name}"])
        for name in ("geomkit", "numpy")
    }
    calls[group.contender]()
    group.time("Start Python and import", calls)
