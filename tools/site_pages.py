"""MkDocs hooks for the pages that are made, not written: the start page and the API reference."""

import ast
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
MODULES = sorted((ROOT / "src/geomkit").glob("[!_]*.py"))
FROM_THE_ROOT = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
REFERENCE = "reference/index.md"


def on_config(config):
    """List each public module in the navigation."""
    pages = [{module.stem: f"reference/{module.stem}.md"} for module in MODULES]
    config.nav.append({"API reference": [{"All names": REFERENCE}, *pages]})


def on_files(files, config):
    """Add the files of the repository's root, and a page for each public module."""
    for source, page in FROM_THE_ROOT.items():
        files.append(File.generated(config, page, content=(ROOT / source).read_text("utf-8")))
    for module in MODULES:
        content = f"::: geomkit.{module.stem}\n    options:\n      members: {read(module)[1]}"
        if module.stem in ("config", "options"):  # elsewhere, values are only internals
            content += "\n      show_attribute_values: true"
        files.append(File.generated(config, f"reference/{module.stem}.md", content=content))


def on_page_markdown(markdown, page, **_):
    """Point links at where their targets are in the site, and list the reference's names."""
    if page.file.src_uri == REFERENCE:
        rows = ["| Module | Holds |", "| --- | --- |", *map(table_row, MODULES)]
        return markdown + "\n\n" + "\n".join(rows)
    if page.file.src_uri in FROM_THE_ROOT.values():
        markdown = markdown.replace("](docs/", "](")
    for source, target in FROM_THE_ROOT.items():
        markdown = re.sub(rf"\]\((\.\./)?{re.escape(source)}", f"]({target}", markdown)
    return markdown


def table_row(module):
    """Return a module's link, with its summary, and a link to each of its names."""
    summary, names = read(module)
    links = ", ".join(f"[`{name}`][geomkit.{module.stem}.{name}]" for name in names)
    return f"| [{module.stem}]({module.stem}.md) | {summary}<br>{links} |"


def read(module):
    """Return a module's summary and `__all__`. It is only parsed, so nothing need be built."""
    tree = ast.parse(module.read_text("utf-8"))
    [names] = (
        ast.literal_eval(node.value)
        for node in tree.body
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__"
    )
    return ast.get_docstring(tree).splitlines()[0], names
