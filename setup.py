"""Build the compiled core where that is possible. Everything else is in `pyproject.toml`."""

import subprocess
import sys
import sysconfig
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

sys.path.insert(0, "tools/building")
import zig
from digest import source_digest

NATIVE = Path("src/geomkit/_core/native")
# The stable ABI has the buffer protocol from 3.11 on. One such build serves all later versions.
STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")
MSVC_FLAGS = ["/std:c11", "/O2", "/fp:precise"]


class FreshBuild(build_ext):
    """Deletes earlier libraries first. A failed build is silent, and would leave one in place."""

    def run(self) -> None:
        """Clear every folder from which a library could be shipped or imported, and build."""
        built = Path(self.build_lib, *NATIVE.parts[1:])
        stale = [*built.glob("compiled.*")]
        # Source that has since been renamed would be shipped too.
        stale += [p for p in built.rglob("*.[ch]") if not (NATIVE / p.relative_to(built)).exists()]
        if self.inplace:
            stale += [NATIVE / f"compiled{suffix}" for suffix in EXTENSION_SUFFIXES]
        for path in stale:
            if path.suffix != ".pyi":
                path.unlink(missing_ok=True)
        super().run()

    def build_extension(self, extension: Extension) -> None:
        """Compile with this machine's compiler, or else with zig."""
        if zig.is_needed():
            self.build_with_zig(extension)
        else:
            is_msvc = self.compiler.compiler_type == "msvc"
            extension.extra_compile_args = MSVC_FLAGS if is_msvc else zig.FLAGS
            super().build_extension(extension)

    def build_with_zig(self, extension: Extension) -> None:
        """Fail as setuptools' own compilers do, so that the install goes on without the core."""
        version = "3" if STABLE_ABI else sysconfig.get_config_var("py_version_nodot")
        try:
            zig.compile_module(
                extension.sources,
                extension.define_macros,
                self.get_ext_fullpath(extension.name),
                include=sysconfig.get_path("include"),
                system=sysconfig.get_platform(),
                windows_lib=Path(sys.base_prefix, "libs", f"python{version}.lib"),
            )
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(error) from error


core = Extension(
    "geomkit._core.native.compiled",
    sorted(path.as_posix() for path in NATIVE.rglob("*.c")),
    define_macros=[("SOURCE_DIGEST", str(source_digest(NATIVE)))]
    + [("Py_LIMITED_API", "0x030B0000")] * STABLE_ABI,
    libraries=[] if sys.platform == "win32" else ["m"],
    py_limited_api=STABLE_ABI,
    optional=True,
)
setup(
    ext_modules=[core],
    cmdclass={"build_ext": FreshBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if STABLE_ABI else {},
)
