import gc
import hashlib
import shutil
from importlib.metadata import distributions
from pathlib import Path

import pytest

import geomkit as gk
from benchmarks import files
from benchmarks.groups import Group


def pytest_addoption(parser):
    parser.addoption("--small", action="store_true", help="run each benchmark on a small input")


def pytest_collection_finish():
    # Otherwise a job that makes many objects pays for garbage collections of every peer's modules.
    gc.freeze()


@pytest.fixture
def group(benchmark, request, contender):
    """Times the one contender that `@against` has chosen for this test."""
    subject = request.module.__doc__.splitlines()[0].rstrip(".")
    return Group(benchmark, contender, subject, request.config.getoption("small"))


@pytest.fixture(scope="session")
def written(pytestconfig):
    """`written(files.write_coco, images)` gives its folder, which is kept between runs."""
    home = pytestconfig.cache.mkdir("label-files")
    version = hashlib.sha256(Path(files.__file__).read_bytes()).hexdigest()[:12]
    for stale in set(home.iterdir()) - {home / version}:
        shutil.rmtree(stale)

    def folder_of(write, images):
        folder = home / version / f"{write.__name__}-{images}"
        if not folder.exists():
            unfinished = folder.with_suffix(".unfinished")
            unfinished.mkdir(parents=True, exist_ok=True)
            write(unfinished, images)
            unfinished.rename(folder)
        return folder

    return folder_of


@pytest.hookimpl(wrapper=True)
def pytest_benchmark_group_stats(benchmarks):
    """Print the groups in the order that they ran in, and not by their titles."""
    order = {bench["group"]: place for place, bench in enumerate(benchmarks)}
    return sorted((yield), key=lambda group: order.get(group[0], 0))


def pytest_benchmark_update_json(config, output_json):
    output_json["geomkit"] = {
        "backend": gk.backend(),
        "small": config.getoption("small"),
        "versions": {package.name.lower(): package.version for package in distributions()},
    }
