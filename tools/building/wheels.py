"""Build and audit an abi3 wheel for each platform, all on one x86-64 Linux machine.

It needs Python 3.11, whose ABI the wheels use, and the `wheels` extra. For Windows it also needs
micromamba, to fetch that platform's Python headers.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import zig
from digest import source_digest

ROOT = Path(__file__).resolve().parents[2]
NATIVE = Path("geomkit/_core/native")
# zig's name for each platform tag.
TARGETS = {
    "manylinux_2_17_x86_64": "x86_64-linux-gnu.2.17",
    "manylinux_2_17_aarch64": "aarch64-linux-gnu.2.17",
    "musllinux_1_2_x86_64": "x86_64-linux-musl",
    "musllinux_1_2_aarch64": "aarch64-linux-musl",
    "macosx_11_0_arm64": "aarch64-macos.11.0",
    "win_amd64": "x86_64-windows-gnu",
}


def run(tool, *arguments, **options):
    """Run a tool of this environment, or of the `PATH`, and return what it printed."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = [shutil.which(tool, path=path) or tool, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    if result.returncode:
        sys.exit(f"{tool} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def python_files(scratch):
    """Return the folder of an unpacked wheel that has everything but the compiled core."""
    run("pyproject-build", ROOT, "--outdir", scratch / "bare", env=os.environ | {"CC": "false"})
    run("wheel", "unpack", next(scratch.glob("bare/*.whl")), "--dest", scratch / "unpacked")
    return next((scratch / "unpacked").iterdir())


def add_core(tree, tag, scratch):
    """Compile the core into an unpacked wheel."""
    native = tree / NATIVE
    # Under the limited API, this machine's headers serve every 64-bit little-endian Unix.
    library, python = native / "compiled.abi3.so", {"include": sysconfig.get_path("include")}
    if tag.startswith("win"):
        home = scratch / "windows"
        packages = ["--platform", "win-64", "-c", "conda-forge", "--no-deps", "python=3.11"]
        run("micromamba", "create", "-y", "-p", home, *packages)
        library = native / "compiled.pyd"
        python = {"include": home / "include", "windows_lib": home / "libs/python3.lib"}
    macros = [("SOURCE_DIGEST", source_digest(native)), ("Py_LIMITED_API", "0x030B0000")]
    sources, system = sorted(native.rglob("*.c")), tag.replace("_", "-")
    zig.compile_module(sources, macros, library, system=system, target=TARGETS[tag], **python)
    if tag.startswith("musllinux"):  # the standard asks for Alpine's name of the C library
        machine = TARGETS[tag].partition("-")[0]
        run("patchelf", "--replace-needed", "libc.so", f"libc.musl-{machine}.so.1", library)


def pack(tree, tag, folder):
    """Write an unpacked wheel into `folder` under this platform tag, and return its path."""
    run("wheel", "pack", tree, "--dest-dir", tree.parent)
    packed = next(tree.parent.glob("*.whl"))
    name = run("wheel", "tags", "--remove", "--platform-tag", tag, packed).strip()
    return Path(shutil.move(tree.parent / name, folder / name))


def audit(wheel, tag):
    """Stop unless the wheel keeps to the stable ABI, and to what its Linux tag promises."""
    run("abi3audit", "--strict", wheel)
    if "linux" in tag:
        verdict = " ".join(run("auditwheel", "show", wheel).split())
        if f'consistent with the following platform tag: "{tag}"' not in verdict:
            sys.exit(verdict)


def main():
    """Build the wheels that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=TARGETS, help="build just this one")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="the default is dist/")
    options = parser.parse_args()
    if sys.version_info[:2] != (3, 11):
        parser.error("run this with Python 3.11")
    options.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        bare = python_files(scratch)
        for tag in options.only or TARGETS:
            tree = shutil.copytree(bare, scratch / tag / bare.name)
            add_core(tree, tag, scratch)
            audit(wheel := pack(tree, tag, options.out), tag)
            print(wheel, flush=True)


if __name__ == "__main__":
    main()
