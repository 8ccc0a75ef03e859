"""What became of each row of a set that was written."""

from __future__ import annotations

from typing import Any

import numpy as np

from geomkit._arrays import Bools, Floats, Ints, owners_of
from geomkit._checks import state
from geomkit._formats.table import LabelSet

CROWD, NO_GEOMETRY, NO_AREA = "crowd", "no geometry", "no area"
OFF_THE_IMAGE, OUT_OF_RANGE = "outside the image", "out of range"
# A shape that leaves its image by less than this share of its size does so only by rounding.
_ROUNDING = 1e-9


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

        The reasons are `"crowd"`, `"no geometry"`, `"no area"`, `"outside the image"` and
        `"out of range"`.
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
        return "\n".join(lines)

    def __getstate__(self) -> dict[str, Any]:
        return state.write(1, **{name: getattr(self, f"_{name}") for name in _STORED})

    def __setstate__(self, stored: object) -> None:
        with state.reading(stored, self, latest=1) as (_, fields):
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
    "reasons": list,
    "iou": np.ndarray,
    "is_outside": np.ndarray,
}


class Tally:
    """Gathers a report, batch by batch."""

    def __init__(self, table: LabelSet) -> None:
        count = len(table.class_id)
        self._table = table
        self._reasons = np.full(count, "", object)
        self._iou, self._is_outside = np.zeros(count), np.zeros(count, bool)

    def note(self, rows: slice, iou: Floats, xyxy: Floats, unfit: dict[str, Any]) -> Bools:
        """Note the IoU and envelope of some rows as they would be written. Return which are to be.

        `unfit` has the rows to leave out for each reason, and a row's first reason counts.
        """
        is_written = np.ones(len(iou), bool)
        for reason, is_unfit in unfit.items():
            self._reasons[rows][is_unfit & is_written] = reason
            is_written &= ~is_unfit
        self._iou[rows] = iou
        sizes = self._table.sizes.take(self._table.image[rows], axis=0)
        sizes = np.ones_like(sizes) if self._table.normalised else sizes
        beyond = np.maximum(-xyxy[:, :2], xyxy[:, 2:] - sizes)
        self._is_outside[rows] = ((beyond > _ROUNDING * sizes) & (sizes > 0)).any(axis=1)
        return is_written

    def report(self, files: list[str], renamed: dict[str, str]) -> WriteReport:
        """Return the report, once all rows are noted."""
        report = WriteReport()
        report._keys, report._offsets = self._table.keys, self._table.offsets
        report._files, report._renamed = files, renamed
        report._reasons = self._reasons.tolist()
        report._iou, report._is_outside = self._iou, self._is_outside
        return report
