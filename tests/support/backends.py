"""Switch this process to the NumPy backend for a while, so that both can be compared."""

from unittest import mock

from geomkit import _core
from geomkit._core import reference

_IN_USE = _core._backend
_BOUND = [
    name
    for name, value in vars(_core).items()
    if callable(value) and value is getattr(_IN_USE, name, None) and hasattr(reference, name)
]


def numpy_backend():
    """Return a context, or decorator, within which every call runs on NumPy.

    `Polygons` and `CompactMask` keep their prepared shapes, so make them within it too.
    """
    twins = {name: getattr(reference, name) for name in _BOUND}
    return mock.patch.multiple(_core, BACKEND="numpy", _backend=reference, **twins)


def on_both(call):
    """Return what `call()` gives on the backend in use, and then on NumPy."""
    ours = call()
    with numpy_backend():
        return ours, call()
