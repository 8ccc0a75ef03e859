"""The ids by which mAP orders its images, through merges and resets."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from geomkit import _checks
from geomkit._arrays import Ints


class ImageIds:
    """Images take the given ids in turn, except those that brought their own from a shard."""

    def __init__(self, image_indices: object) -> None:
        given = _checks.sequence(image_indices, "image_indices", "image ids")
        self._given = [item.item() if isinstance(item, np.generic) else item for item in given]
        self._brought: dict[int, Any] = {}  # by the image's number
        _rising(self._given)

    def reset(self) -> None:
        """Start again with the first of the given ids."""
        self._brought = {}

    def merge(self, images: int, other: ImageIds, other_images: int) -> None:
        """Add the ids of a shard, whose images follow the `images` that are here."""
        # Shards hold either the ids of their own images, or all the same full list.
        is_shared = other._given == self._given
        brought = other._brought if is_shared else dict(enumerate(other._ids(other_images)))
        self._brought.update({images + image: item for image, item in brought.items()})

    def ranks(self, images: int) -> Ints:
        """Return the place of each image when they are sorted by id."""
        ids = self._ids(images)
        order = _rising(ids)
        for one, other in pairwise(order):
            if not ids[one] < ids[other]:
                raise ValueError(
                    f"`image_indices` gives images {one} and {other} the ids {ids[one]!r} and "
                    f"{ids[other]!r}. Give each image an id of its own, or pass None."
                )
        return np.argsort(order)

    def _ids(self, images: int) -> list[Any]:
        if (needed := images - len(self._brought)) > len(self._given):
            raise ValueError(
                f"`image_indices` has {len(self._given)} ids for {needed} images. "
                "Give each image an id of its own, or pass None."
            )
        given = iter(self._given)
        return [self._brought[k] if k in self._brought else next(given) for k in range(images)]


def _rising(ids: list[Any]) -> list[int]:
    try:
        return sorted(range(len(ids)), key=ids.__getitem__)
    except (TypeError, ValueError):
        kinds = " and ".join(sorted({type(item).__name__ for item in ids}))
        raise TypeError(
            f"`image_indices` holds {kinds}, which cannot be put in order. "
            "Pass a flat list of ints, or one of strings."
        ) from None
