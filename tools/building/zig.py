"""Compile the core with zig, a C compiler that installs from PyPI and builds for any platform."""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

REQUIREMENT = "ziglang~=0.17.1"
# For gcc, Clang and zig alike.
FLAGS = [
    "-std=c11",
    "-O3",  # gcc 12 does not vectorise the kernel below this
    "-fno-fast-math",
    "-ffp-contract=off",  # fused multiply-add would round differently from NumPy
    "-fno-trapping-math",  # lets a choice between two doubles be made without a branch
    "-fvisibility=hidden",
]
_LINUX_MACHINES = ("x86_64", "i686", "aarch64", "armv7l", "ppc64le", "s390x", "riscv64")
_WINDOWS_MACHINES = {"win-amd64": "i386:x86-64", "win-arm64": "arm64", "win32": "i386"}


def is_needed():
    """Return whether this machine lacks only a compiler, and zig may stand in for it."""
    if os.environ.get("CC") or os.environ.get("GEOMKIT_NO_ZIG"):
        return False
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return has_headers and _has_a_wheel() and not _has_a_compiler()


def _has_a_wheel():
    if sys.platform == "darwin":
        return int(platform.mac_ver()[0].partition(".")[0]) >= 13
    if sys.platform == "linux":
        return platform.machine() in _LINUX_MACHINES
    return sysconfig.get_platform() in _WINDOWS_MACHINES


def _has_a_compiler():
    """Try the one that setuptools would use, since a slim image may hold half a toolchain."""
    import setuptools  # noqa: I001 (it provides distutils, so it goes first)
    from distutils.ccompiler import new_compiler
    from distutils.sysconfig import customize_compiler

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "probe.c")
        source.write_text("#include <math.h>\nint main(void) { return 0; }\n")
        try:
            compiler = new_compiler()
            customize_compiler(compiler)
            compiler.compile([str(source)], output_dir=scratch)
        except (setuptools.errors.CCompilerError, setuptools.errors.BaseError):
            return False
    return True


def compile_module(sources, macros, library, *, include, system, target="native", windows_lib=None):
    """Build a Python extension module.

    Args:
        sources: The C files.
        macros: `(name, value)` pairs to define.
        library: The file to write.
        include: The folder of `Python.h`.
        system: Where the module will run, as `sysconfig.get_platform` names it.
        target: The same, as zig names it.
        windows_lib: On Windows, Python's import library.

    Raises:
        subprocess.CalledProcessError: If zig fails or is not installed.
    """
    with tempfile.TemporaryDirectory() as scratch:
        caches = {"ZIG_GLOBAL_CACHE_DIR": scratch, "ZIG_LOCAL_CACHE_DIR": scratch}

        def zig(*arguments):
            command = [sys.executable, "-m", "ziglang", *map(str, arguments)]
            subprocess.run(command, check=True, env=os.environ | caches)

        if system in _WINDOWS_MACHINES:
            # zig has math functions of its own, whose last bit can differ from Python's. So that
            # both backends give the same results, take those of Windows.
            exports, math_lib = Path(scratch, "math.def"), Path(scratch, "math.lib")
            exports.write_text("LIBRARY api-ms-win-crt-math-l1-1-0.dll\nEXPORTS\nexp\nhypot\n")
            zig("dlltool", "-m", _WINDOWS_MACHINES[system], "-d", exports, "-l", math_lib)
            linking = [windows_lib, math_lib]
        elif system.startswith("macosx"):
            linking = ["-undefined", "dynamic_lookup"]  # Python itself provides its functions
        else:
            linking = ["-fPIC", "-lm"]
        # The core chooses its instruction set at run time, so the file suits any processor.
        options = ["-target", target, "-mcpu=baseline", "-shared", "-s", "-isystem", include]
        defines = [f"-D{name}={value}" for name, value in macros]
        built = Path(scratch, Path(library).name)  # zig leaves other files beside it
        zig("cc", *options, *FLAGS, *defines, *sources, *linking, "-o", built)
        Path(library).parent.mkdir(parents=True, exist_ok=True)
        Path(library).write_bytes(built.read_bytes())
