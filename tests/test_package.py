"""The public surface, the direction of imports, and the docs' own claims about them."""

import ast
import inspect
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass
from enum import Enum
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import geomkit as gk
from tests.support.public_data import ROOT

SOURCE = Path(gk.__file__).parent
PUBLIC = sorted(path.stem for path in SOURCE.glob("[!_]*.py"))
STUBS = ["_labels", "_outlines", "_results"]  # for old pickles
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def signature(function):
    bare = [
        p.replace(
            annotation=p.empty, default=p.default.name if isinstance(p.default, Enum) else p.default
        )
        for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(bare))


def surface(module):
    for name in module.__all__:
        item, path = getattr(module, name), f"{module.__name__}.{name}"
        if inspect.ismodule(item):
            yield from surface(item)
        elif not callable(item):
            yield f"{path} = {item!r}"
        elif isinstance(item, type) and issubclass(item, Enum):
            yield from (
                f"{path}.{key} = {member.value!r}" for key, member in item.__members__.items()
            )
        else:
            yield path + signature(item)
            stored = {field.name for field in fields(item)} if is_dataclass(item) else set()
            stored |= set(dir(AttributeError))  # what an exception inherits varies with Python
            for member in sorted({m for m in dir(item) if not m.startswith("_")} - stored):
                value = getattr(item, member)
                yield f"{path}.{member}{signature(value) if callable(value) else ''}"


def pinned_lines():
    """Every signature, then the other path of each top-level name."""
    lines = list(surface(gk))
    for module in (import_module(f"geomkit.{name}") for name in PUBLIC if name not in gk.__all__):
        for name in module.__all__:
            assert getattr(module, name) is getattr(gk, name)
            lines.append(f"{module.__name__}.{name}")
    return lines


def test_the_public_surface_is_pinned():
    """Lines of `public_api.txt` may be added or gain keyword-only arguments, but never go."""
    assert pinned_lines() == (ROOT / "tests/public_api.txt").read_text().splitlines()


def test_every_public_function_has_an_example():
    for name in gk.__all__:
        if inspect.isfunction(function := getattr(gk, name)):
            assert ">>> " in function.__doc__, name


def module_name(path):
    return ".".join(["geomkit", *path.relative_to(SOURCE).with_suffix("").parts]).removesuffix(
        ".__init__"
    )


def imports():
    """Return the modules of geomkit that each one imports, in a function or for types too."""
    paths = {module_name(path): path for path in SOURCE.rglob("*.py")}
    found = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module in paths:
                named = (f"{node.module}.{alias.name}" for alias in node.names)
                found[name] |= {each if each in paths else node.module for each in named} - {name}
    return found


def test_imports_point_one_way():
    TopologicalSorter(imports()).prepare()  # raises for a circle, and names it


def test_only_the_core_knows_its_backends_and_it_knows_no_caller():
    for name, imported in imports().items():
        if name.startswith("geomkit._core"):
            assert {other.split(".")[1] for other in imported} <= {"_core", "_arrays"}, name
        else:
            assert not re.search(r"_core\.(native|reference)", " ".join(imported)), name


def test_only_pickle_imports_the_stubs():
    stubs = {f"geomkit.{stub}" for stub in STUBS}
    assert {name for name, imported in imports().items() if imported & stubs} <= stubs


def test_benchmarks_use_the_tests_and_not_the_other_way():
    for path in (ROOT / "tests").rglob("*.py"):
        assert not re.search(r"^\s*(from|import) benchmarks", path.read_text("utf-8"), re.M), path


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import geomkit;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert set(loaded.split()) - {"numpy"} == {"geomkit"}


@pytest.mark.parametrize("name", ["labels", "metrics", "confusion", "ConfusionMatrix"])
def test_label_files_and_scoring_load_on_first_use(name):
    code = f"import sys, geomkit; print(*sys.modules); print(geomkit.{name}.__name__, *sys.modules)"
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    before, after = (line.split() for line in lines)
    assert not {"geomkit.labels", "geomkit.metrics", "geomkit.confusion"} & set(before)
    assert after[0].endswith(name)
    assert not {f"geomkit.{stub}" for stub in STUBS} & set(after)


def test_type_checkers_see_every_module():
    starred = re.findall(r"from geomkit\.(\w+) import \*", (SOURCE / "__init__.py").read_text())
    assert sorted(starred) == [name for name in PUBLIC if name not in gk.__all__]


def test_the_readme_examples_print_what_they_say(capsys):
    code = "".join(re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.S))
    exec(code, names := {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print.*  # (.*)", code, re.M)

    def run(_, inputs):
        assert inputs["images"].shape == (1, 3, 640, 640)
        anchors = np.zeros((1, 4 + 1 + 32, 8400), np.float32)
        anchors[0, :6, 0] = 150, 190, 100, 60, 0.9, 1
        return [anchors, np.ones((1, 32, 160, 160), np.float32)]

    found = names["detect"](SimpleNamespace(run=run), np.zeros((1080, 1920, 3), np.uint8))
    assert found.xyxy.tolist() == [[300, 60, 600, 240]] and found.area.tolist() == [300 * 180]


def test_the_readme_command_prints_what_it_says():
    session = r"```console\n\$ cd (.*?)\n\$ (.*?)\n(.*?)```"
    folder, command, shown = re.search(session, PAGES[0].read_text("utf-8"), re.S).groups()
    command = [sys.executable, "-m", *command.split()]
    assert subprocess.check_output(command, cwd=ROOT / folder, text=True) == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_and_snippets_are_doctests(page):
    text = page.read_text("utf-8")
    assert page.name == "README.md" or "```python" not in text
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


if __name__ == "__main__":  # after a deliberate addition: python -m tests.test_package
    (ROOT / "tests/public_api.txt").write_text("\n".join(pinned_lines()) + "\n")
