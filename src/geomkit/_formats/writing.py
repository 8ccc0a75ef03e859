"""What all writers share: the loop over a set's rows, and the report of what became of each."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterator
from itertools import compress, islice, pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from geomkit import _checks, _wording
from geomkit._arrays import Bools, Floats, Ints, owners_of
from geomkit._checks import state
from geomkit._formats import geometries, reading, saving
from geomkit._formats.geometries import Batch
from geomkit._formats.table import LabelSet
from geomkit._wording import either

CROWD, NO_GEOMETRY, NO_AREA = "crowd", "no geometry", "no area"
OFF_THE_IMAGE, OUT_OF_RANGE, ERROR = "outside the image", "out of range", "error"
# A shape that leaves its image by less than this share of its size does so only by rounding.
_ROUNDING = 1e-9
_UNFIT_IN_A_LINE = re.compile(f"[{saving.UNPRINTABLE}\ufeff]")


class WriteReport:
    """What a writer wrote, what it left out, and what each shape lost. Print it for a summary.

    A row is named by `(key, row)`, which means `labels[key][row]`. Lists are in the set's order.

    Examples:
        >>> import tempfile, geomkit as gk
        >>> ships = gk.Detections.from_arrays([[4, 0, 12, 4], [1, 1, 1, 3]], class_id=[0, 0])
        >>> labels = gk.labels.Labels({"port": ships}, ["ship"], resolution_wh=(10, 10))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     report = gk.labels.write_yolo(labels, folder, task="detect")
        >>> report
        Wrote 1 of 2 rows to 2 files.
        IoU with the originals: mean 0.7500, lowest 0.7500 at image 'port' row 0.
        Left out, no area: 1, the first at image 'port' row 1.
        >>> report.rows, report.iou.tolist(), report.left_out
        ([('port', 0)], [0.75], [('port', 1, 'no area')])
    """

    _keys: list[Any]
    _offsets: Ints  # (I + 1,): where each image's rows begin
    _files: list[str]
    _renamed: dict[str, str]
    _dropped: dict[str, int]
    _reasons: list[str]  # of each of the set's N rows; empty if it was written
    _iou: Floats  # (N,)
    _is_outside: Bools  # (N,)

    @property
    def written(self) -> int:
        """The number of rows that were written."""
        return self._reasons.count("")

    @property
    def rows(self) -> list[tuple[Any, int]]:
        """A new list of `(key, row)` for those rows."""
        return self._named(self._is_written)

    @property
    def iou(self) -> Floats:
        """The exact IoU of each of `rows`, as written, with the most precise geometry it had."""
        return self._iou[self._is_written]

    @property
    def left_out(self) -> list[tuple[Any, int, str]]:
        """A new list of `(key, row, reason)` for all other rows.

        The reasons are `"crowd"`, `"no geometry"`, `"no area"`, `"outside the image"`,
        `"out of range"` and, in a set that was read with `on_error="skip"`, `"error"`.
        """
        named = zip(self._named(~self._is_written), filter(None, self._reasons), strict=True)
        return [(key, row, reason) for (key, row), reason in named]

    @property
    def outside(self) -> list[tuple[Any, int]]:
        """A new list of `(key, row)` for the written shapes that reach outside their image."""
        return self._named(self._is_outside & self._is_written)

    @property
    def renamed(self) -> dict[str, str]:
        """A new dict from each class name that the format cannot hold to the one written."""
        return dict(self._renamed)

    @property
    def dropped(self) -> dict[str, int]:
        """A new dict from each field that the format cannot hold to how many rows had it."""
        return dict(self._dropped)

    @property
    def files(self) -> list[str]:
        """A new list of the names of the files that were written, without their folder."""
        return list(self._files)

    @property
    def _is_written(self) -> Bools:
        return ~np.fromiter(map(bool, self._reasons), bool, len(self._reasons))

    def _named(self, rows: Any) -> list[tuple[Any, int]]:
        image = owners_of(np.diff(self._offsets))
        within = np.arange(len(image)) - self._offsets.take(image)
        keys = map(self._keys.__getitem__, image[rows].tolist())
        return list(zip(keys, within[rows].tolist(), strict=True))

    def __repr__(self) -> str:
        def place(key: object, row: int) -> str:
            return f"at image {key!r:.60} row {row}"

        files = "1 file" if len(self._files) == 1 else f"{len(self._files):,} files"
        lines = [f"Wrote {self.written:,} of {len(self._reasons):,} rows to {files}."]
        if len(iou := self.iou):
            [worst] = self._named(self._is_written.nonzero()[0][[iou.argmin()]])
            lowest = f"{iou.min():.4f}"
            where = "" if lowest == "1.0000" else f" {place(*worst)}"
            lines.append(f"IoU with the originals: mean {iou.mean():.4f}, lowest {lowest}{where}.")
        groups: dict[str, list[tuple[Any, int]]] = {}
        for key, row, reason in self.left_out:
            groups.setdefault(f"Left out, {reason}", []).append((key, row))
        groups["Written, but reaching outside the image"] = self.outside
        for title, rows in groups.items():
            if rows:
                lines.append(f"{title}: {len(rows):,}, the first {place(*rows[0])}.")
        for old, new in list(self._renamed.items())[:1]:
            lines.append(f"Classes renamed: {len(self._renamed):,}, as {old!r:.60} to {new!r:.60}.")
        for key, count in self._dropped.items():
            lines.append(f"Field dropped, {key!r:.60}: {count:,} rows had it.")
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        return state.write(2, **{name: getattr(self, f"_{name}") for name in _STORED})

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=2) as (version, fields):
            fields |= {} if version == 2 else {"dropped": {}}
            for name, kind in _STORED.items():
                state.require(isinstance(fields[name], kind), name)
                setattr(self, f"_{name}", fields[name])
            counts = np.diff(self._offsets)
            state.require(counts.shape == (len(self._keys),) and (counts >= 0).all(), "offsets")
            for name in ("reasons", "iou", "is_outside"):
                state.require(len(fields[name]) == counts.sum() == self._offsets[-1], name)


_STORED = {
    "keys": list,
    "offsets": np.ndarray,
    "files": list,
    "renamed": dict,
    "dropped": dict,
    "reasons": list,
    "iou": np.ndarray,
    "is_outside": np.ndarray,
}


class Converted(NamedTuple):
    """The N rows of a batch as a format would hold them."""

    texts: list[bytes]
    iou: Floats  # with the originals
    xyxy: Floats  # their envelopes
    unfit: dict[str, Any]  # the rows to leave out for each reason. A row's first reason counts.


class Tally:
    """Has the rows of a set converted, batch by batch, and notes what becomes of each."""

    def __init__(self, table: LabelSet, convert: Callable[[Batch], Converted]) -> None:
        """`convert` may raise a `ValueError`, which is then traced to its row."""
        count = len(table.image)
        self._table, self._convert = table, convert
        self._reasons = np.full(count, "", object)
        self._iou, self._is_outside = np.zeros(count), np.zeros(count, bool)
        self._errors: list[str] = []

    def by_row(self) -> Iterator[bytes]:
        """Yield the text of each row, which is empty if the row is left out."""
        table, size = self._table, geometries.ROWS_PER_BATCH
        for start in range(0, len(table.image), size):
            rows = np.arange(start, min(start + size, len(table.image)), dtype=np.int64)
            texts = np.full(len(rows), b"", object)
            for own, converted in reading.bisected(rows, self._converted, self._refuse):
                is_written = self._note(own, converted)
                kept = list(compress(converted.texts, is_written.tolist()))
                texts[own[is_written] - start] = reading.as_array(kept)
            if start + size >= len(table.image):  # no file is in its place yet
                self._require_a_row()
            yield from texts.tolist()

    def report(
        self,
        files: list[str],
        renamed: dict[str, str],
        holds: Container[str],
        *,
        copies: bool = False,
    ) -> WriteReport:
        """Return the report, for a format that `holds` some flags, or `copies` COCO's rows."""
        if self._errors:
            message = f"{len(self._errors):,} rows could not be written, and were left out."
            warnings.warn(message + reading.summary(self._errors), stacklevel=3)
        report = WriteReport()
        report._keys, report._offsets = self._table.keys, self._table.offsets
        report._files, report._renamed = files, renamed
        report._reasons = self._reasons.tolist()
        report._iou, report._is_outside = self._iou, self._is_outside
        counts = self._table.other_fields()
        counts.update({} if copies else self._table.fields_in_records())
        report._dropped = {key: counts[key] for key in sorted(counts, key=str) if key not in holds}
        return report

    def _converted(self, rows: Ints) -> Converted:
        return self._convert(self._table.batch(rows))

    def _refuse(self, row: int, cause: str) -> None:
        table = self._table
        message = reading.located(table.where(row), cause)
        if not table.skips:
            raise ValueError(message + (reading.how_to_skip() if table.origins else ""))
        self._reasons[row] = ERROR
        self._errors.append(message)

    def _require_a_row(self) -> None:
        """Refuse a set of only errors. A command returns no report, so there any reason counts."""
        reasons = self._reasons.tolist()
        if "" in reasons or not (_wording.on_command_line or set(reasons) == {ERROR}):
            return
        sentences = ["No row could be written, so no file was."]
        for reason, count in Counter(filter(ERROR.__ne__, reasons)).items():
            first = self._table.where(reasons.index(reason))
            sentences.append(f"Left out, {reason}: {count:,}, the first at {first}.")
        if CROWD in reasons:
            sentences.append("If the crowds are objects, pass --crowds no.")
        raise ValueError(" ".join(sentences) + reading.summary(self._errors))

    def _note(self, rows: Ints, converted: Converted) -> Bools:
        """Return which of some rows are to be written."""
        is_written, xyxy = np.ones(len(rows), bool), converted.xyxy
        for reason, is_unfit in converted.unfit.items():
            self._reasons[rows[is_unfit & is_written]] = reason
            is_written &= ~is_unfit
        self._iou[rows] = converted.iou
        sizes = self._table.sizes[self._table.image[rows]]
        sizes = np.ones_like(sizes) if self._table.normalised else sizes
        beyond = np.maximum(-xyxy[:, :2], xyxy[:, 2:] - sizes)
        self._is_outside[rows] = ((beyond > _ROUNDING * sizes) & (sizes > 0)).any(axis=1)
        return is_written


def by_image(table: LabelSet, texts: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the texts of each image's rows, end to end."""
    for count in np.diff(table.offsets).tolist():
        yield b"".join(islice(texts, count))


def is_scored(table: LabelSet) -> bool:
    """Return whether the rows have scores, which makes them results."""
    if table.is_scored and (lacks_score := np.isnan(table.confidence)).any():
        raise ValueError(
            f"{table.where(int(lacks_score.argmax()))} has no score, but "
            f"{table.where(int(lacks_score.argmin()))} has one. Score all rows or none."
        )
    return table.is_scored


def scores_of(table: LabelSet, batch: Batch, form: str) -> Floats:
    """Return the scores of some rows, for a format in which they lie in 0 to 1."""
    scores = table.confidence[batch.rows]
    for place in ((scores < 0) | (scores > 1)).nonzero()[0][:1]:
        batch.refuse(
            place,
            f"the score is {scores[place]:g}, but those of {form} lie in 0 to 1. Scale them, or "
            "write COCO.",
        )
    return scores


def require_pixels(table: LabelSet, form: str) -> None:
    """Refuse a set whose coordinates run from 0 to 1. The caller's detections do not say so."""
    if table.normalised:
        raise ValueError(
            f"{either('`labels`', 'The set')} has normalised coordinates, but {form} needs pixels. "
            + geometries.how_to_size()
        )
    boxes = [np.asarray(image.xyxy) for image in table.detections or () if len(image.xyxy)]
    if boxes and not table.sizes.any() and all(((own >= 0) & (own <= 1)).all() for own in boxes):
        raise ValueError(
            f"Every coordinate of `labels` is within 0 to 1, so they look normalised, but {form} "
            "needs pixels. Scale them with `transform`. If they are pixels, give the images' size "
            "by `Labels(labels, resolution_wh=...)`."
        )


def require_sizes(table: LabelSet, what: str) -> None:
    """Refuse a set with rows on an image of unknown size."""
    for image in (~table.sizes.all(axis=1) & (np.diff(table.offsets) > 0)).nonzero()[0][:1]:
        how = either("`Labels(labels, classes, resolution_wh=...)`", "--images or --resolution")
        raise ValueError(
            f"Image {table.keys[image]!r:.100} has no size, which {what} need. Pass {how}, with "
            "the width and height of all images, or of each."
        )


def require_own_ids(table: LabelSet) -> None:
    """Refuse class ids that a reader made up, where nothing keeps one list for all splits."""
    if table.class_list.made_up:
        names = ", ".join(f"{name!r:.60}" for name in islice(table.classes.values(), 100))
        how = either("Read every split with the same `classes`", "Pass all as --classes FILE")
        raise ValueError(
            "The files name their classes but give no ids, so another split could be numbered "
            f"differently. {how}, or add the split to a YOLO data set with "
            f"{either('`write_yolo(..., split=...)`', '--to yolo --as-split')}. This one has "
            f"{len(table.classes):,}: {names}."
        )


def require_settled_ids(table: LabelSet) -> None:
    """Refuse results whose class ids could mean other classes. Only scoring could tell."""
    if "open ids" in table.assumed:
        how = either(
            "`classes`, such as `dict(enumerate(like.classes.values(), 1))`",
            "--classes-from 0 or 1, or name them with --classes",
        )
        raise ValueError(
            "The results have class ids but no names, and do not show whether they count the "
            f"classes from 0 or from 1, as Ultralytics' JSON does. Pass {how}."
        )


def one_line(name: str, class_id: int) -> str:
    """Return a class's name as a line of text can hold it."""
    return _checks.tidy_name(_UNFIT_IN_A_LINE.sub(" ", name)) or str(class_id)


def renamed(table: LabelSet, written: dict[int, str]) -> dict[str, str]:
    """Return each class name that is not `written` as it was, and what it became."""
    pairs = ((table.classes.get(class_id, name), name) for class_id, name in written.items())
    return {given: name for given, name in pairs if given != name}


def how_to_rename() -> str:
    """Return the fix for a class whose name a format cannot hold."""
    return f"Name the classes by {either('`Labels(labels, classes, ...)`', '--classes')}."


def is_out_of_range(*xyxy: Floats) -> Bools:
    """Return which rows have a box with a coordinate that the readers refuse."""
    return np.asarray((np.abs(np.hstack(xyxy)) > _checks.FARTHEST_PIXEL).any(axis=1))


def spelled(numbers: Floats, offsets: Ints) -> list[bytes]:
    """Return the numbers between each two `offsets`, with spaces between them.

    They get the fewest digits that read back the same. msgspec prints those far faster than `repr`.
    """
    flat, encode = numbers.ravel().tolist(), msgspec.json.encode
    return [encode(flat[a:b])[1:-1].replace(b",", b" ") for a, b in pairwise(offsets.tolist())]
