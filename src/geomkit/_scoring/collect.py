"""Gather a metric's images, in any number of updates and shards, into one table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from geomkit._detections.fields import DetectionsLike
from geomkit._scoring import match
from geomkit._scoring.reading import Gap, GapError, Reading, Side, read_block
from geomkit._scoring.table import Block, Table, join


class Collection:
    """Every image is read into a block. Blocks wait until they are worth measuring together.

    So many small updates share the fixed cost of measuring. Masks and polygons never wait.
    """

    def __init__(self) -> None:
        self.images = 0
        self._tables: list[Table] = []
        self._waiting: list[Block] = []  # their images follow those of the tables
        self._waiting_rows = 0
        self._gap: Gap | None = None  # the first

    def add(
        self, predictions: list[DetectionsLike], targets: list[DetectionsLike], reading: Reading
    ) -> None:
        """Add equally long lists of images. If that fails, nothing is added."""
        found = Side.of(predictions, "predictions", self.images)
        wanted = Side.of(targets, "targets", self.images)
        rows = [one + other for one, other in zip(found.rows, wanted.rows, strict=True)]
        gaps: list[Gap] = []

        def blocks() -> Iterator[Block]:
            for run in match.runs(rows, reading.target):
                try:
                    yield read_block(found.part(run), wanted.part(run), reading)
                except GapError as error:
                    gaps.append(error.args[0])

        self._take(blocks(), reading)
        self._gap = self._gap or next(iter(gaps), None)
        self.images += len(predictions)

    def merge(self, other: Collection, reading: Reading) -> None:
        """Add the images of `other`, which may be this collection."""
        waiting, rows = other._waiting, other._waiting_rows
        if other._tables:
            self._tables += [*self._measure_waiting(reading), *other._tables]
            self._waiting, self._waiting_rows = [], 0
        self._waiting += waiting
        self._waiting_rows += rows
        if self._gap is None and other._gap is not None:
            self._gap = other._gap._replace(image=self.images + other._gap.image)
        self.images += other.images

    def table(self, reading: Reading) -> Table:
        """Return all images as one table, or raise for the first that lacked something."""
        if self._gap is not None:
            raise self._gap.error()
        return join([*self._tables, *self._measure_waiting(reading)])

    def _measure_waiting(self, reading: Reading) -> list[Table]:
        runs = match.runs([block.rows for block in self._waiting], reading.target)
        return [match.measure(self._waiting[run], reading) for run in runs]

    def _take(self, blocks: Iterable[Block], reading: Reading) -> None:
        """Queue the blocks, and measure whenever enough wait. Nothing changes until the end."""
        tables: list[Table] = []
        fresh: list[Block] = []
        older, rows = self._waiting, self._waiting_rows
        for block in blocks:
            fresh.append(block)
            rows += block.rows
            if rows >= match.rows_at_once(reading.target):
                tables.append(match.measure(older + fresh, reading))
                older, fresh, rows = [], [], 0
        older += fresh
        self._tables += tables
        self._waiting, self._waiting_rows = older, rows
