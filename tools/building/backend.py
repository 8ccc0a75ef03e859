"""The build backend: setuptools', but it fetches zig as a C compiler where there is none."""

import zig
from setuptools import build_meta
from setuptools.build_meta import *  # noqa: F403


def get_requires_for_build_wheel(config_settings=None):
    """Return what pip must install before it builds."""
    extra = [zig.REQUIREMENT] if zig.is_needed() else []
    return build_meta.get_requires_for_build_wheel(config_settings) + extra


get_requires_for_build_editable = get_requires_for_build_wheel
