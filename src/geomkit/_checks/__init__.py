"""Turn what users pass into valid arrays and numbers, or say what is wrong.

Arrays come back with their own dtype and without a copy, so callers must not write to them.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from importlib import import_module
from itertools import chain, combinations, pairwise
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np

from geomkit._arrays import Array, Bools, Ints, integer_dtype, lengths_of

# Areas are products of two lengths. Between these bounds they neither overflow nor vanish.
MAX_COORDINATE = 1e120
MIN_COORDINATE = 1e-120
# Up to here, float64 places an edge to a small fraction of a pixel, so polygons can be filled.
FARTHEST_PIXEL = 2.0**40
# A side this short counts as 0, so that dividing by it cannot overflow.
NO_LENGTH = 1e-160
# 46,000 x 46,000: 16 GiB as a float64 matrix, and the most that OpenCV can index in an image.
MAX_CELLS = 2**31 - 1
# 16 GiB of bool: 2,000 masks of a 4K frame.
MAX_STACK_PIXELS = 2**34
# For compact masks. Positions stay below 2**40, so that millions of masks fit on one int64 line.
MAX_SIDE = 1_000_000
_LISTS = (list, tuple)
_PLAIN = {int, float, bool, str, np.ndarray, *np.sctypeDict.values()}
_DEEPEST_LIST = 3  # masks and corners have the most axes
_SEPARATORS = re.compile(r"[\s_-]+")


# Lists, tensors and indices


def array(value: object, name: str) -> Array:
    """Return `value` as an array of any dtype."""
    if type(value) is np.ndarray:
        return value
    value = unwrapped(value, name)
    try:
        return np.asarray(value)
    except ValueError:
        if hasattr(value, "xyxy"):
            raise ValueError(
                f"`{name}` is a `Detections`. Pass one of its arrays, such as `.xyxy`, `.mask` or "
                '`["xyxyxyxy"]`.'
            ) from None
        raise ValueError(
            f"`{name}` is ragged{_first_odd_row(value)}. Give every row the same shape."
        ) from None


def _first_odd_row(value: object) -> str:
    if not isinstance(value, Sequence):
        return ""
    for row, item in enumerate(value):
        try:
            if np.shape(item) == np.shape(value[0]):
                continue
        except ValueError:
            pass
        return f" at row {row}"
    return ""


def unwrapped(value: Any, name: str, depth: int = _DEEPEST_LIST, *, pixels: bool = False) -> Any:
    """Return `value` with its tensors as arrays, also within lists, if it is `unmasked`."""
    if isinstance(value, _LISTS):
        if not depth or _is_plain(value):
            return value
        rows = enumerate(value)
        return [unwrapped(item, f"{name}[{row}]", depth - 1, pixels=pixels) for row, item in rows]
    if isinstance(value, np.ndarray):
        return unmasked(value, name, pixels=pixels)
    return _from_tensor(value, name) if is_tensor(value) else value


def _is_plain(items: Sequence[Any]) -> bool:
    """Return whether nested lists hold only what NumPy reads rightly, without a loop in Python."""
    for depth in range(_DEEPEST_LIST):
        level: Iterable[Any] = items
        for _ in range(depth):
            level = chain.from_iterable(level)
        types = set(map(type, level))
        if not types or not types.issubset(_LISTS):
            return types <= _PLAIN
    return False


def is_tensor(value: object) -> bool:
    """Return whether `value` behaves like a torch tensor."""
    return hasattr(value, "detach") and hasattr(value, "cpu")


def _from_tensor(tensor: Any, name: str) -> Array:
    try:
        tensor = tensor.detach().cpu()
        lacks_dtype = str(tensor.dtype).startswith(("torch.bfloat16", "torch.float8"))
        return np.asarray(tensor.float() if lacks_dtype else tensor)  # float32 holds them exactly
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"`{name}` is a tensor that cannot be read ({error}). Pass a dense one that has values."
        ) from error


def unmasked(values: Array, name: str, *, pixels: bool = False) -> Array:
    """Return `values`, unless it is a masked array that hides an entry.

    `pixels` may hide their zeros, as for plotting: those are background either way.
    """
    if type(values) is np.ndarray or not isinstance(values, np.ma.MaskedArray):
        return values
    hidden = np.ma.getmaskarray(values)
    if pixels:
        values = np.ma.getdata(values)
        hidden = hidden & (values != 0)
    if rows := np.atleast_1d(hidden).nonzero()[0][:1].tolist():
        raise ValueError(
            f"`{name}` row {rows[0]} is masked. Fill the masked entries with "
            "`.filled(value)`, or drop their rows, as `np.ma.compress_rows` does."
        )
    return values


def numbers(value: object, name: str, kinds: str = "iuf") -> Array:
    """Return `value` as an array whose dtype is of one of these `kinds`."""
    result = array(value, name)
    if result.dtype.kind in kinds:
        return result
    if result.dtype == object and all(isinstance(item, Real) for item in result.flat):
        return _as_floats(result, name)
    raise TypeError(
        f"`{name}` must hold real numbers, but got {type(value).__name__} of dtype "
        f"{result.dtype}. Pass a numeric array or a nested list of numbers."
    )


def _as_floats(objects: Array, name: str) -> Array:
    try:
        return objects.astype(np.float64)
    except OverflowError:
        row = next(at for at, item in np.ndenumerate(objects) if abs(item) > sys.float_info.max)
        where = f" row {row[0]}" if row else ""
        raise ValueError(f"`{name}`{where} is too large for float64. Rescale it.") from None


def sequence(value: object, name: str, of: str) -> list[Any]:
    """Return the items of a list, tuple or other iterable."""
    if isinstance(value, _LISTS):
        return list(value)
    if getattr(value, "ndim", None) == 0:
        raise TypeError(f"`{name}` is a single value. Pass a list of {of}.")
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise TypeError(f"`{name}` is of type {type(value).__name__}. Pass a list of {of}.")
    return list(unwrapped(value, name))


def rows(index: object, count: int) -> Ints:
    """Return the rows that an int, a slice, or a list or array of ints or bools picks."""
    if isinstance(index, tuple) and len(index) == 1:  # as `np.where` returns
        index = index[0]
    if isinstance(index, slice):
        return np.arange(*index.indices(count), dtype=np.int64)
    if isinstance(index, int):
        _check_range(index, index, count)
        return np.array([int(index)], np.int64)
    if index is ... or (isinstance(index, tuple) and not index):
        return np.arange(count, dtype=np.int64)
    picks = array(index, "index")
    if isinstance(index, tuple) or picks.ndim > 1 or (picks.size and picks.dtype.kind not in "biu"):
        raise TypeError(
            "`index` must be an int, a slice, or a flat list or array of ints or bools."
        )
    if picks.dtype == bool:
        if picks.shape != (count,):
            raise IndexError(f"`index` has {picks.size} bools. Pass one for each of {count} rows.")
        return picks.nonzero()[0]
    if picks.size:
        _check_range(int(picks.min()), int(picks.max()), count)
    return picks.astype(np.int64).reshape(-1)


def _check_range(low: int, high: int, count: int) -> None:
    if low < -count or high >= count:
        raise IndexError(f"`index` is out of range. Pass rows from {-count} to {count - 1}.")


# Numbers, classes and ids. An error names the first row that fails.


def require(good: Bools, values: Array, name: str, problem: str) -> None:
    """Raise a `ValueError` for the first row of `values` where `good` is false."""
    if not good.all():
        row = int(np.argmin(good.reshape(len(good), -1).all(axis=1)))
        shown = f" ({values[row].tolist()})" if values[row].size <= 8 else ""
        raise ValueError(f"`{name}` row {row}{shown} {problem}")


def finite(values: Array, name: str) -> Array:
    """Return `values`, which must hold no NaN or infinity."""
    if values.dtype.kind == "f":
        require(np.isfinite(values), values, name, "is not finite. Fix or remove that row.")
    return values


def coordinates(values: Array, name: str) -> Array:
    """Return `values`, which must be finite and of a size that float64 can square."""
    if values.dtype.kind == "f" and values.size:
        peak = float(np.maximum.reduce(np.abs(values), axis=None))
        if not MIN_COORDINATE <= peak <= MAX_COORDINATE and peak != 0:
            finite(values, name)
            require(
                np.abs(values) < peak,
                values,
                name,
                f"has the largest coordinate, and its size is outside {MIN_COORDINATE:g} to "
                f"{MAX_COORDINATE:g}. Rescale the coordinates.",
            )
    return values


def vector(value: object, name: str, length: int) -> Array:
    """Return `(length,)` finite numbers."""
    values = numbers(value, name, "biuf")
    if values.shape != (length,):
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one value a row: ({length},).")
    return finite(values, name)


def whole(values: Array, name: str) -> Array:
    """Return finite `values` as int64, if that loses nothing."""
    problem = "is not a whole number that fits int64. Round it first."
    if values.dtype.kind == "u":
        require(values <= np.uint64(2**63 - 1), values, name, problem)
    elif values.dtype.kind == "f":
        wide = values.astype(np.promote_types(values.dtype, np.float64))
        require((wide == np.trunc(wide)) & (np.abs(wide) < 2.0**63), values, name, problem)
    return values.astype(np.int64)


def same_length(first: int, first_name: str, second: int, second_name: str) -> None:
    """Raise a `ValueError` unless two arguments have as many rows."""
    if first != second:
        raise ValueError(
            f"`{first_name}` has {first} rows but `{second_name}` has {second}, so row "
            f"{min(first, second)} has no partner. Pass equally many."
        )


def narrowed(result: Array, dtype: np.dtype[Any], name: str) -> Array:
    """Return `result` in `dtype` if that is a narrower float, which it must fit."""
    if dtype.itemsize >= 8 or dtype.kind != "f":
        return result
    try:
        with np.errstate(over="raise", under="ignore"):
            return result.astype(dtype)
    except FloatingPointError:
        fits = np.abs(result) <= float(np.finfo(dtype).max)
        require(fits, result, name, f"is a result too large for {dtype}. Pass float64, or rescale.")
        raise


def labels(value: object, name: str) -> Array:
    """Return classes or ids as an array that keeps each value exactly, if need be as objects."""
    values = array(value, name)
    if values.ndim != 1 or not (values.dtype == object or _may_be_changed(value, values)):
        return values
    items = [
        item.item() if isinstance(item, np.generic | np.ndarray) and not item.ndim else item
        for item in unwrapped(value, name)
    ]
    if items and all(isinstance(item, int) for item in items):
        return np.array(items, integer_dtype(min(items), max(items)))
    if values.dtype == object:
        return values
    is_exact = all(a == b or a != a for a, b in zip(items, values.tolist(), strict=True))
    return values if is_exact else np.array(items, dtype=object)


def _may_be_changed(value: object, values: Array) -> bool:
    """NumPy turns `[0, "a"]` into text and `[2**63, 1]` into floats."""
    if not isinstance(value, list | tuple) or values.dtype.kind not in "fU":
        return False
    return set(map(type, value)) not in ({float}, {str})


def classes(value: object, name: str, length: int) -> Array:
    """Return `(length,)` labels that are all text, or all finite numbers."""
    values = labels(value, name)
    if values.dtype.kind in "UTO" and values.shape == (length,):
        if values.dtype.kind == "U" or all(is_text := [isinstance(x, str) for x in values]):
            return values
        if any(is_text):
            raise TypeError(
                f"`{name}` mixes text with other values, as in rows 0 and "
                f"{is_text.index(not is_text[0])}. Use all text or all numbers."
            )
    rounded = vector(values, name, length)
    return values if values.dtype == object and (rounded != values).any() else rounded


def whole_ids(ids: Array, name: str) -> Ints:
    """Return checked `classes` as int64, if that changes none."""
    result = whole(numbers(ids, name, "biuf"), name)
    if ids.dtype == object:  # large ints among floats, which float64 would round
        exact = np.array([int(item) for item in ids], np.int64)
        require(ids == exact, result, name, "is not a whole number. Round it first.")
        return exact
    return result


def comparable(first: Array, second: Array, names: str) -> None:
    """Raise a `TypeError` if one array of labels holds numbers and the other text."""
    if len(first) and len(second) and isinstance(first[0], str) != isinstance(second[0], str):
        raise TypeError(f"{names} mix numbers and text in `class_id`. Use one kind for both.")


def class_mapping(value: object) -> dict[int, int]:
    """Return a copy of `class_mapping`."""
    if not isinstance(value, Mapping):
        raise TypeError("`class_mapping` must be a dict from old class ids to new ones.")
    new_ids = whole_ids(classes(list(value.values()), "class_mapping", len(value)), "class_mapping")
    return dict(zip(value, new_ids.tolist(), strict=True))


def tidy_name(name: str) -> str:
    """Return a name with single spaces and composed accents, which macOS's file names lack."""
    return normalize("NFC", " ".join(name.split()))


@lru_cache(maxsize=4096)
def folded_name(name: str) -> str:
    """Return a name without its case, spaces, hyphens and underscores."""
    return _SEPARATORS.sub("", normalize("NFC", name.casefold()))


def match_names(names: Iterable[str], known: Iterable[str]) -> dict[str, str]:
    """Return the `known` name that each name means: itself, or else its only other spelling.

    Examples:
        >>> match_names(["Small-Vehicle", "Car", "ship"], ["small vehicle", "car", "CAR"])
        {'Small-Vehicle': 'small vehicle'}
    """
    exact = {tidy_name(name): name for name in known}
    spellings: dict[str, list[str]] = {}
    for name in exact.values():
        spellings.setdefault(folded_name(name), []).append(name)
    meant = {}
    for name in names:
        if (tidy := tidy_name(name)) in exact:
            meant[name] = exact[tidy]
        elif len(others := spellings.get(folded_name(name), [])) == 1:
            meant[name] = others[0]
    return meant


def same_class_ids(sides: Mapping[str, Collection[tuple[Any, str]]]) -> None:
    """Raise a `ValueError` if two sides give one class name different ids.

    `sides` holds the `(id, name)` pairs of each argument. One id may have several names.
    """
    pairs = {(folded_name(name), class_id) for class_id, name in set().union(*sides.values())}
    if len(dict(pairs)) == len(pairs):  # no name has two ids, however it is spelled
        return
    named = {side: _ids_by_name(own) for side, own in sides.items()}
    for (first, our_ids), (second, their_ids) in combinations(named.items(), 2):
        for name, other in match_names(our_ids, their_ids).items():
            # Two spellings on one side are two classes.
            is_same = name == other or not (other in our_ids or name in their_ids)
            if is_same and our_ids[name].isdisjoint(their_ids[other]):
                raise ValueError(
                    f"`{first}` gives the class {name!r:.60} the id {min(our_ids[name])!r}, but "
                    f"`{second}` gives it {min(their_ids[other])!r}. Classes match by id, so "
                    "number them alike first, with `remap_classes`."
                )


def _ids_by_name(pairs: Iterable[tuple[Any, str]]) -> dict[str, set[Any]]:
    ids: dict[str, set[Any]] = {}
    for class_id, name in sorted(pairs):
        if name.strip():
            ids.setdefault(tidy_name(name), set()).add(class_id)
    return ids


# Boxes, corners, polygons and masks


def _rows(values: Array, name: str, shapes: Sequence[tuple[int, ...]], meaning: str) -> Array:
    """Return `values`, whose rows must have one of these `shapes`."""
    if values.shape[1:] in shapes:
        return values
    if values.shape == (0,):
        return values.reshape(0, *shapes[0])
    wanted = " or ".join(f"(N, {', '.join(map(str, shape))})" for shape in shapes)
    hint = " Wrap a single row in a list." if values.shape in shapes else ""
    raise ValueError(f"`{name}` has shape {values.shape}. Pass {wanted}: {meaning}.{hint}")


def boxes(value: object, name: str) -> Array:
    """Return `(N, 4)` coordinates."""
    return coordinates(_rows(numbers(value, name), name, [(4,)], "one box a row"), name)


def box(value: object, name: str) -> Array:
    """Return one box as `(1, 4)` coordinates."""
    values = numbers(value, name)
    if values.shape != (4,):
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one box, (x1, y1, x2, y2).")
    return coordinates(values[None], name)


def corners(value: object, name: str) -> Array:
    """Return `(N, 4, 2)` coordinates, from that shape or `(N, 8)`."""
    values = numbers(value, name)
    if values.shape[1:] == (4, 2):
        return coordinates(values, name)
    meaning = "four corners a row"
    if values.shape[1:] == (5,):
        meaning += ". Convert (cx, cy, w, h, angle) rows with `cxcywhr_to_xyxyxyxy`"
    elif values.shape[-2:] == (5, 2) or values.shape[1:] == (10,):
        meaning += ". If these are closed rings, drop the fifth point, which repeats the first"
    return coordinates(_rows(values, name, [(4, 2), (8,)], meaning).reshape(-1, 4, 2), name)


def angled_boxes(value: object, name: str) -> Array:
    """Return `(N, 5)` rows of centre, size and angle."""
    values = _rows(numbers(value, name), name, [(5,)], "rows of (cx, cy, w, h, angle)")
    coordinates(values, name)
    require(
        values[:, 2:4] >= 0,
        values,
        name,
        "has a negative size. Check that the columns are (cx, cy, w, h, angle).",
    )
    return values


def predictions(value: Any, name: str, *, reads_boxes: bool = True) -> Array:
    """Return `(N, 5)` or `(N, 6)` rows of box, score and perhaps class. The box is not checked."""
    if not reads_boxes and hasattr(value, "filled") and value.ndim == 2:  # they may be masked
        unmasked(value[:, 4:], name)
        value = value.filled(0)
    meaning = "rows of (x1, y1, x2, y2, score) and an optional class"
    rows = _rows(numbers(value, name), name, [(5,), (6,)], meaning)
    require(np.isfinite(rows[:, 4:]), rows, name, "is not finite. Fix or remove that row.")
    return rows


def segment(value: object, name: str) -> Array:
    """Return exactly `(K, 2)` numbers, whose values are not checked."""
    values = numbers(value, name)
    if values.shape[1:] != (2,):
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass (K, 2), one (x, y) a row; "
            "`np.reshape(points, (-1, 2))` converts a flat list or an OpenCV contour."
        )
    return values


def polygon(value: object, name: str) -> Array:
    """Return `(K, 2)` coordinates, also from `[]` or OpenCV's `(K, 1, 2)`."""
    values = numbers(value, name)
    if values.shape[1:] != (2,):
        reshapes = values.shape[1:] == (1, 2) or values.shape == (0,)
        values = segment(values.reshape(-1, 2) if reshapes else values, name)
    return coordinates(values, name)


def polygons(values: list[Any], name: str) -> tuple[Array, Array]:
    """Return the `(K, 2)` coordinates of many polygons in one array, and the length of each."""
    try:
        joined = np.concatenate(unwrapped(values, name))
        return polygon(joined, name), lengths_of(values)
    except (TypeError, ValueError):  # mixed layouts, or a fault that one of them should own
        parts = [polygon(value, f"{name}[{place}]") for place, value in enumerate(values)]
        return np.concatenate([np.empty((0, 2)), *parts]), lengths_of(parts)


def masks(value: object, name: str) -> Bools:
    """Return `(N, H, W)` bools; any value but 0 is foreground."""
    values = _pixels(value, name)
    if values.shape == (0,):
        values = values.reshape(0, 0, 0)
    if values.ndim != 3:
        raise ValueError(
            f"`{name}` has shape {values.shape}. Pass (N, H, W); for one mask, `mask[None]`."
        )
    return _foreground(values, name)


def mask(value: object, name: str) -> Bools:
    """Return `(H, W)` bools; any value but 0 is foreground."""
    values = _pixels(value, name)
    if values.ndim != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass one mask, shaped (H, W).")
    return _foreground(values, name)


def _pixels(value: object, name: str) -> Array:
    plain = value if type(value) is np.ndarray else unwrapped(value, name, pixels=True)
    return numbers(plain, name, "biuf")


def _foreground(values: Array, name: str) -> Bools:
    if values.dtype.kind == "f":
        # Probabilities and logits are non-zero nearly everywhere: all would be foreground.
        require(
            (finite(values, name) == np.trunc(values)),
            values,
            name,
            "holds fractions, but a mask is on or off. Threshold it first, as in `mask > 0.5`.",
        )
    return values.astype(bool, copy=False)


def same_canvas(first: Sequence[int], second: Sequence[int], names: str) -> None:
    """Raise a `ValueError` unless two `(N, H, W)` shapes agree in H and W. `[]` fits any."""
    if first[1:] != second[1:] and any(first) and any(second):
        raise ValueError(
            f"{names} hold masks of different sizes, {first[1:]} and {second[1:]}. "
            "Put them on one canvas, for example with `move_masks`."
        )


# Arguments that hold for a whole call


def number(value: object, name: str, low: float = -math.inf, high: float = math.inf) -> float:
    """Return one number from `low` to `high`, both included. NaN never passes."""
    if type(value) is int and abs(value) < 2**53:
        value = float(value)
    elif type(value) is not float:
        values = numbers(value, name)
        if values.ndim:
            raise TypeError(f"`{name}` has shape {values.shape}. Pass a single number.")
        value = float(values)
    if not low <= value <= high:
        raise ValueError(f"`{name}` is {value}. Pass a number from {low:g} to {high:g}.")
    return value


def length(value: object, name: str) -> float:
    """Return one number of either sign that is no larger than a coordinate may be."""
    return number(value, name, -MAX_COORDINATE, MAX_COORDINATE)


def positive(value: object, name: str) -> float:
    """Return one finite number above 0."""
    result = number(value, name)
    if not 0 < result < math.inf:
        raise ValueError(f"`{name}` is {result}. Pass a finite number above 0.")
    return result


def flag(value: object, name: str) -> bool:
    """Return the truth of `value`. Text and enums are refused: to Python, `"false"` is true."""
    if type(value) is bool:
        return value
    is_text = isinstance(value, np.ndarray) and value.dtype.kind in "SUTO"
    if not is_text and not isinstance(value, str | bytes | Enum):
        with suppress(TypeError, ValueError, RuntimeError):  # as for an array of several values
            return bool(value)
    raise TypeError(
        f"`{name}` is {value!r}. Pass True or False, and check the order of the arguments."
    )


def choice(value: object, name: str, allowed: tuple[object, ...]) -> None:
    """Raise a `ValueError` unless `value` is one of `allowed`."""
    if not isinstance(value, (str, int, np.integer)) or value not in allowed:
        raise ValueError(f"`{name}` is {value!r}. Pass one of {allowed}.")


def pair(value: object, name: str, meaning: str) -> Array:
    """Return two finite numbers, shaped `(2,)`."""
    values = numbers(value, name)
    if values.size != 2:
        raise ValueError(f"`{name}` has shape {values.shape}. Pass two numbers, {meaning}.")
    return coordinates(values.reshape(2), name)


def _sides(value: object, name: str, meaning: str) -> Sequence[float]:
    """As `pair`. An array of the usual two ints would slow the decoding of masks by a quarter."""
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value
    return list(pair(value, name, meaning).tolist())


def resolution(value: object) -> tuple[float, float]:
    """Return `resolution_wh` as two numbers that are not negative."""
    width, height = _sides(value, "resolution_wh", "(width, height)")
    if not (0 <= width <= MAX_COORDINATE and 0 <= height <= MAX_COORDINATE):
        raise ValueError(f"`resolution_wh` is {value}. Pass (width, height), neither below 0.")
    return width, height


def canvas(value: object, count: int = 1) -> tuple[int, int]:
    """Return `(height, width)` from `resolution_wh`, if `count` such masks can be built."""
    width, height = resolution(value)
    if width % 1 or height % 1:
        raise ValueError(f"`resolution_wh` is {value}. Pass whole numbers of pixels.")
    width, height = int(width), int(height)
    dense_masks(count, height, width, "`resolution_wh`")
    return height, width


def dense_masks(count: int, height: int, width: int, asker: str = "A dense copy") -> None:
    """Raise a `ValueError` if so many masks of this size are past the limit."""
    if max(width, 1) * max(height, 1) > MAX_CELLS or count * width * height > MAX_STACK_PIXELS:
        raise ValueError(
            f"{asker} asks for {count:,} x {width:,} x {height:,} pixels; the limits are "
            f"{MAX_CELLS:,} a mask and {MAX_STACK_PIXELS:,} in all. Work in tiles, or keep the "
            "shapes as compact masks, polygons or boxes."
        )


def image_shape(value: object, name: str) -> tuple[int, int]:
    """Return the `(height, width)` of a canvas for compact masks."""
    height, width = _sides(value, name, "(height, width)")
    if not (0 <= height <= MAX_SIDE and 0 <= width <= MAX_SIDE) or height % 1 or width % 1:
        raise ValueError(f"`{name}` is {value}. Pass whole numbers from 0 to {MAX_SIDE:,}.")
    return int(height), int(width)


def pixel_shift(value: object, name: str) -> int:
    """Return a whole number of pixels. One that would leave any canvas is shortened, and does."""
    shift = length(value, name)
    if shift % 1:
        raise ValueError(f"`{name}` is {shift}, but masks move by whole pixels. Round it.")
    return int(min(max(shift, -MAX_SIDE), MAX_SIDE))


def dense_size(rows: int, columns: int, names: str, way_out: str) -> None:
    """Raise a `ValueError` if a matrix of this size is past the limit."""
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"{names} would make a {rows:,} x {columns:,} matrix; the limit is {MAX_CELLS:,} "
            f"cells. Use {way_out}."
        )


def thresholds(value: object) -> Array:
    """Return `iou_thresholds` as a new float64 array."""
    values = np.atleast_1d(numbers(value, "iou_thresholds")).astype(np.float64)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"`iou_thresholds` has shape {values.shape}. Pass a list such as [0.5].")
    require((values >= 0) & (values <= 1), values, "iou_thresholds", "must be from 0 to 1.")
    return values


def caps(value: object) -> tuple[int, int, int | None]:
    """Return `max_detection_thresholds`."""
    items = []
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        items = list(unwrapped(value, "max_detection_thresholds"))
    given = items[:2] if len(items) == 3 and items[2] is None else items
    are_ints = all(isinstance(cap, int | np.integer) and not isinstance(cap, bool) for cap in given)
    if len(items) != 3 or not are_ints or any(a >= b for a, b in pairwise([0, *given])):
        raise ValueError(
            f"`max_detection_thresholds` is {value!r}. Pass three rising positive ints, such as "
            "(1, 10, 100). The last may be None, for no cap."
        )
    return int(items[0]), int(items[1]), None if items[2] is None else int(items[2])


def optional(module: str, purpose: str, package: str | None = None) -> Any:
    """Import an optional dependency, or say that `purpose` needs it and what to install."""
    try:
        return import_module(module)
    except ImportError as error:
        package = package or module.partition(".")[0]
        raise ImportError(
            f"{purpose} needs {package}. Install it with `pip install {package}`."
        ) from error
