"""Switch this process to the NumPy backend for a while, so that both can be compared."""

from unittest import mock

from geomkit import _core
from geomkit._core import reference


def numpy_backend():
    """Return a context, or decorator, within which every call runs on NumPy.

    `Polygons` and `CompactMask` keep their prepared shapes, so make them within it too.
    """
    shortcuts = {name: getattr(reference, name) for name in vars(_core) if name.startswith("try_")}
    return mock.patch.multiple(_core, BACKEND="numpy", _backend=reference, **shortcuts)


def on_both(call):
    """Return what `call()` gives on the backend in use, and then on NumPy."""
    ours = call()
    with numpy_backend():
        return ours, call()
