"""The images of a set: the one that each label file is of, and the sizes in their own files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from geomkit import _checks
from geomkit._formats import files
from geomkit._formats.linking import NOT_FOUND, Images
from geomkit._formats.reading import Faults
from geomkit._formats.table import LabelSet
from geomkit._wording import either

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF", "JPEG2000", "GIF", "PPM", "HEIF")
# The tag of TIFF and EXIF. From orientation 5 on, the stored rows are shown as columns.
_ORIENTATION, _SIDEWAYS = 274, (5, 6, 7, 8)


def of_labels(
    labels: Mapping[str, str], like: LabelSet | None, also: Iterable[str] = ()
) -> tuple[Images, list[int]]:
    """Return the images, and that of each label file. Without `like`, each file has its own."""
    if like:
        known = like.images.with_tiles(labels)
        return known, one_each(labels, list(map(known.find, labels)), known)
    keys = files.keys(labels)
    known = Images.unsized(sorted({*keys, *also}))
    names = dict(zip(keys, files.without_common_folder(labels), strict=True))
    if any("/" in name for name in names.values()):  # the folders tell a prediction its image
        known = replace(known, file_names=[names.get(str(key), "") for key in known.keys])
    return known, [known.places[key] for key in keys]


def of_labels_among(
    labels: Mapping[str, str], folder: Path, paths: list[str]
) -> tuple[Images, list[int]]:
    """Likewise where the images are those with these `paths` in a folder."""
    files.by_name(folder, paths)  # refuses `a.jpg` beside `a.png`
    names = list(map(files.without_suffix, paths))
    listed = sorted(zip(files.keys(names), names, paths, strict=True))
    known = Images.unsized(key for key, _, _ in listed)
    known = replace(known, file_names=[own for *_, own in listed], folder=os.path.abspath(folder))
    places = {name: place for place, (_, name, _) in enumerate(listed)}
    # A label and its image may differ in their folders only if one of the two has none.
    is_flat = not any("/" in name for name in names)
    places |= {
        name: known.find(name) if is_flat or "/" not in name else NOT_FOUND
        for name in labels
        if name not in places
    }
    return known, one_each(labels, [places[name] for name in labels], known)


def beside(paths: list[str], known: Images, places: list[int], names: Iterable[str]) -> Images:
    """Return images with the file names that their label files give, in those files' folder."""
    if not paths:
        return known
    folder = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    in_order = [name for _, name in sorted(zip(places, names, strict=True))]
    return replace(known, file_names=in_order, folder=folder)


def one_each(labels: Mapping[str, str], places: list[int], known: Images) -> list[int]:
    """Return the `places` of label files, but refuse two files for one image."""
    first: dict[int, str] = {}
    for path, place in zip(labels.values(), places, strict=True):
        if place != NOT_FOUND and first.setdefault(place, path) != path:
            raise ValueError(
                f"{first[place]} and {path} are both of the image {known.keys[place]!r:.100}. "
                "Remove or rename one."
            )
    return places


def with_files(
    known: Images, folder: Path, paths: list[str], faults: Faults, *, is_needed: bool = False
) -> tuple[Images, list[str]]:
    """Return images with the sizes of their files, and which of a folder's `paths` each one has.

    That is empty where there is none, or where the file is refused.
    """
    there = replace(Images.unsized(paths), file_names=paths)
    sizes, found = known.sizes.copy(), [""] * len(known.keys)
    names = known.file_names or [""] * len(found)
    for image, (key, name) in enumerate(zip(known.keys, names, strict=True)):
        place = there.places[name] if name in there.places else there.find(name or str(key))
        try:
            if place != NOT_FOUND:
                size, own = _shown_size(folder / paths[place]), tuple(sizes[image].tolist())
                if own not in ((0, 0), size):
                    raise ValueError(
                        f"{folder / paths[place]} is {size[0]} by {size[1]} pixels, but the labels "
                        f"give it {own[0]} by {own[1]}. Pass the image that was labelled."
                    )
                sizes[image], found[image] = size, paths[place]
            elif is_needed:
                count = len(there.by_file(name or str(key)))
                raise ValueError(
                    f"{folder} has {count or 'no'} files for the image {name or key!r:.100}. It "
                    "needs one."
                )
        except ValueError as error:
            faults.note((-1, image), str(error))
    named = [name or path for name, path in zip(names, found, strict=True)]
    return replace(known, sizes=sizes, file_names=named), found


def described(known: Images, images: Path) -> tuple[dict[Any, tuple[int, int]], dict[Any, str]]:
    """Return the arguments of `Labels` that a folder of images gives: sizes and file names."""
    known, _ = with_files(known, *in_folder(images), Faults())
    sizes = {key: (w, h) for key, (w, h) in zip(known.keys, known.sizes.tolist(), strict=True) if w}
    return sizes, dict(zip(known.keys, known.file_names or (), strict=True))


def in_folder(images: object) -> tuple[Path, list[str]]:
    """Return the argument `images`, and the paths of the images within it."""
    folder = files.path_of(images, "images", "a folder's path")
    if not (paths := files.image_files(folder)):
        flag = either("`images`", "--images")
        raise ValueError(f"{folder} has no images. Pass as {flag} the folder that has.")
    return folder, paths


def _shown_size(path: Path) -> tuple[int, int]:
    """Return the width and height of an image as it is shown, from its header alone."""
    try:
        files.check_size(path, 2**63)
        with open(path, "rb") as file:
            width, height, orientation = _header(file)
        if not 0 < min(width, height) <= max(width, height) <= _checks.MAX_CELLS:
            raise ValueError(f"it is given as {width} by {height}")
    except ImportError:
        raise
    except Exception as error:  # both libraries raise all kinds for a damaged header
        raise ValueError(
            f"{path}: the size of this image cannot be read ({str(error) or 'it is damaged'}). "
            "Replace it."
        ) from None
    return (height, width) if orientation in _SIDEWAYS else (width, height)


def _header(file: IO[bytes]) -> tuple[int, int, int | None]:
    """Return an image's stored width and height, and its orientation."""
    start = file.read(16)
    file.seek(0)
    if start.startswith((b"II", b"MM")):  # Pillow refuses the many bands of aerial images
        with _checks.optional("tifffile", "Reading the size of a TIFF").TiffFile(file) as tiff:
            page = tiff.pages.first
            return page.imagewidth, page.imagelength, page.tags.valueof(_ORIENTATION)
    pillow = _checks.optional("PIL.Image", "Reading the size of an image", "Pillow")
    pillow.init()
    # `Image.open` would refuse a large image, for the sake of pixels that are never loaded.
    for opener, accepts in filter(None, map(pillow.OPEN.get, _PILLOW_FORMATS)):
        if accepts(start) is True:
            image = opener(file, file.name)
            tags = pillow.Image.getexif(image)  # PNG's own method decodes the pixels
            return image.width, image.height, tags.get(_ORIENTATION)
    raise ValueError("its format is unknown")
