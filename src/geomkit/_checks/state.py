"""The state that a public class pickles: a dict of public names, and a `"version"`.

Its values are built-in types, arrays and public classes, so private code is free to move. A class
that changes what it stores raises its version, and goes on reading the earlier ones.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar


def write(version: int, /, **fields: Any) -> dict[str, Any]:
    """Return what `__getstate__` returns."""
    return {"version": version, **fields}


@contextmanager
def reading(state: Any, owner: object, latest: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Give `__setstate__` the version and the fields. A state without a version has version 0.

    The block checks the fields, as a constructor would. What it raises on the way, such as the
    `KeyError` of a missing field, becomes one `ValueError` that names the class of `owner`.
    """
    name = type(owner).__name__
    try:
        fields = {**state}
        version = fields.pop("version", 0)
        require(type(version) is int and version >= 0, "version")
        if version <= latest:
            yield version, fields
            return
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"The pickled `{name}` is damaged ({type(error).__name__}: {error}). Write it again."
        ) from error
    raise ValueError(
        f"The pickled `{name}` is damaged, or from a later geomkit: its version is {version}, and "
        f"this release reads up to {latest}. Upgrade geomkit."
    )


class PickledFields:
    """A base for a dataclass whose state is just its attributes, which may hold anything."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getstate__(self) -> dict[str, Any]:
        return write(1, attributes=vars(self))

    def __setstate__(self, stored: object) -> None:
        with reading(stored, self, latest=1) as (version, fields):
            attributes = fields["attributes"] if version else fields
            for name in self.__dataclass_fields__:
                require(name in attributes, name)
            vars(self).update(attributes)


def require(is_sound: object, field: str) -> None:
    """Refuse a field, inside `reading`."""
    if not is_sound:
        raise ValueError(f"`{field}` is not valid")
