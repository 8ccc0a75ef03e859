"""The public surface, the direction of imports, and the docs' own claims about them."""

import ast
import inspect
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass
from enum import Enum
from pathlib import Path

import pytest

import geomkit as gk
from tests.conftest import ROOT

MODULES = {path.stem: path for path in Path(gk.__file__).parent.glob("[!_]*.py")}
MODULES |= {path.stem: path for path in Path(gk.__file__).parent.glob("_[!_]*.py")}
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
            for member in sorted({m for m in dir(item) if not m.startswith("_")} - stored):
                value = getattr(item, member)
                yield f"{path}.{member}{signature(value) if callable(value) else ''}"


def test_the_public_surface_is_pinned():
    """Lines of `public_api.txt` may be added or gain keyword-only arguments, but never go."""
    assert list(surface(gk)) == (ROOT / "tests/public_api.txt").read_text().splitlines()


def test_every_public_function_has_an_example():
    for name in gk.__all__:
        if inspect.isfunction(function := getattr(gk, name)):
            assert ">>> " in function.__doc__, name


def test_modules_import_only_from_rows_above_them():
    rows = re.findall(
        r"^\| (\d+) \| (.+?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.M
    )
    row_of = {name: int(row) for row, cell in rows for name in re.findall(r"`(\w+)\.py`", cell)}
    assert row_of.keys() == MODULES.keys()
    for name, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("geomkit"):
                for imported in node.module.split(".")[1:] or [alias.name for alias in node.names]:
                    assert row_of[imported] < row_of[name], f"{name} imports {imported}"


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy; before = set(sys.modules); import geomkit, geomkit.metrics;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert set(loaded.split()) - {"numpy"} == {"geomkit"}


def test_the_readme_example_prints_what_it_says(capsys):
    [code] = re.findall(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.S)
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^print.*  # (.*)", code, re.M)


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
