"""Other geomkits under other names, so that one process can compare them with this one."""

import importlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from unittest import mock

import pytest

import geomkit
from tests.support.public_data import ROOT

RELEASE = "577f11d"
_HOME = tempfile.TemporaryDirectory()


def _install(name, sources):
    for relative, source in sources.items():
        path = Path(_HOME.name, name, relative)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(re.sub(rb"(from |import |\")geomkit\b", rb"\1" + name.encode(), source))
    importlib.invalidate_caches()
    with mock.patch.object(sys, "path", [_HOME.name, *sys.path]):
        return importlib.import_module(name)


@cache
def on_numpy():
    """This geomkit, on its NumPy backend."""
    root = Path(geomkit.__file__).parent
    sources = {path.relative_to(root): path.read_bytes() for path in root.rglob("*.py")}
    with mock.patch.dict(os.environ, GEOMKIT_BACKEND="numpy"):
        return _install("geomkit_on_numpy", sources)


@cache
def released():
    """Version 0.1.0, from the repository's history."""
    command = ["git", "archive", f"{RELEASE}:src/geomkit"]
    archive = subprocess.run(command, cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this needs a clone that has commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        sources = {item.name: files.extractfile(item).read() for item in files if item.isfile()}
    return _install("geomkit_released", sources)
