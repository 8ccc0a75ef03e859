"""Name the files of a set and put them on disk: all of them or none, and only in their folder."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

from geomkit._formats import files
from geomkit._formats.table import LabelSet
from geomkit._wording import either

NOT_ON_WINDOWS = '<>:"|?*'
# Control characters, line breaks, and halves of a character, which UTF-8 cannot hold.
UNPRINTABLE = "\0-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"

_MOST_BYTES = 255  # in a file's name, on the usual file systems
_UNFIT = re.compile(f"[{UNPRINTABLE}]")
_UNFIT_ON_WINDOWS = re.compile(
    rf"[{NOT_ON_WINDOWS}]|^(con(in\$|out\$)?|prn|aux|nul|(com|lpt)[1-9¹²³]) *(\.|$)", re.IGNORECASE
)
# Folders that lead elsewhere, that readers pass over, or that Ultralytics swaps for `labels`.
_DROPPED_FOLDER = re.compile(r"|\..*|[A-Za-z]:|__MACOSX.*|images", re.DOTALL)
_HIDDEN = ".geomkit-"


def image_names(table: LabelSet, *, with_folders: bool = False) -> list[str]:
    """Return the stem of each image's file name, or else of its key.

    If two images share a stem, all keep the folders in which they differ, as in `day/1`. A label
    finds its image by this name, so one that is unfit is refused, never mended.
    """
    given = zip(table.keys, table.file_names or [""] * len(table.keys), strict=True)
    paths = [re.split(r"[/\\]", files.without_suffix(name or str(key))) for key, name in given]
    names = [parts.pop() for parts in paths]
    if with_folders or len(set(names)) < len(names):
        kept = ([part for part in own if not _DROPPED_FOLDER.fullmatch(part)] for own in paths)
        whole = ["/".join([*own, name]) for own, name in zip(kept, names, strict=True)]
        names = files.without_common_folder(whole)

    def is_unfit(name: str) -> bool:
        return name[-1:] in ("", "/") or not all(map(is_file_name, f"{name}.txt".split("/")))

    refuse_names(table, names, is_unfit, "no label file can be named so here")
    require_distinct(list(map(on_any_disk, names)), table.keys, "images", _how_to_rename())
    return names


def refuse_names(
    table: LabelSet, names: list[str], is_unfit: Callable[[str], object], cause: str
) -> None:
    """Refuse the first image whose name `is_unfit`."""
    for key, name in zip(table.keys, names, strict=True):
        if is_unfit(name):
            raise ValueError(
                f"Image {key!r:.100} would be named {name!r:.100}, but {cause}. {_how_to_rename()}"
            )


def _how_to_rename() -> str:
    return either(
        "Give it another name by `Labels(labels, classes, file_names=..., ...)`.",
        "Rename it in the source.",
    )


def is_file_name(name: str) -> bool:
    """Return whether a name without slashes suits a file on this system, and our readers."""
    if _UNFIT.search(name) or (sys.platform == "win32" and _UNFIT_ON_WINDOWS.search(name)):
        return False
    return len(name.encode()) <= _MOST_BYTES and not name.startswith("._")


def on_any_disk(name: str) -> str:
    """Return a name as a disk sees it that ignores case and how accents are spelled."""
    return normalize("NFD", name).upper().casefold()


def require_distinct(
    written: Sequence[object], given: Sequence[object], what: str, fix: str
) -> None:
    """Refuse two of the `given` images or classes that would be `written` alike."""
    first: dict[object, int] = {}
    for place, name in enumerate(written):
        if (other := first.setdefault(name, place)) != place:
            raise ValueError(
                f"The {what} {given[other]!r:.100} and {given[place]!r:.100} would both be written "
                f"as {name!r:.100}, so one must change. {fix}"
            )


def taken(what: str) -> FileExistsError:
    """Return the error for `what` stands in the way, unless it may be replaced."""
    return FileExistsError(
        f"{what}. Pass another path, or {either('`overwrite=True`', '--overwrite')}."
    )


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse to put a file where one is, unless told to, or where anything else is."""
    place = Path(os.path.realpath(path))  # `runs/../a.json` is `a.json`, even without a `runs`
    if place.exists() and not place.is_file():
        raise FileExistsError(f"{path} exists, and is not a regular file. Pass another path.")
    if not overwrite and (place.exists() or path.is_symlink()):
        raise taken(f"{path} exists")


def check_folder(
    folder: Path, names: Iterable[str], overwrite: bool, suffixes: str | tuple[str, ...] = ".txt"
) -> None:
    """Refuse to put files among others, unless told to, or among some that would join the set."""
    place = Path(os.path.realpath(folder))
    if not os.path.lexists(place):
        return
    if not place.is_dir():
        raise FileExistsError(f"{folder} exists, and is not a folder. Pass another path.")
    there = sorted(name for name in os.listdir(place) if not name.startswith(_HIDDEN))
    ours = set(names)
    if stale := [name for name in files.under(place, suffixes) if name not in ours]:
        raise FileExistsError(
            f"{folder} has {len(stale):,} files that this set does not replace, such as "
            f"{stale[0]!r}. They would be read as part of it. Remove them, or pass another folder."
        )
    if there and not overwrite:
        raise taken(f"{folder} has files, such as {there[0]!r}")
    for name in ours if there else ():
        if (place / name).is_dir():
            raise FileExistsError(f"{folder / name} is not a regular file. Pass another folder.")


def save_file(path: Path, content: bytes, overwrite: bool) -> None:
    """Write a file beside its place, and then move it there in one step."""
    check_file(path, overwrite)
    place = Path(os.path.realpath(path))
    with _workspace(place.parent) as work:
        draft = work / "new"
        draft.write_bytes(content)
        with suppress(FileNotFoundError):
            shutil.copymode(place, draft)
        try:
            # Only one writer can claim the name. On Windows, `rename` itself sees to that.
            if not overwrite and os.name != "nt":
                place.touch(exist_ok=False)
            (draft.replace if overwrite else draft.rename)(place)
        except FileExistsError:
            raise taken(f"{path} exists") from None
        except BaseException:
            if place.exists() and not (overwrite or place.stat().st_size):
                place.unlink()
            raise


def save_folder(folder: Path, names: list[str], contents: Iterable[bytes], overwrite: bool) -> None:
    """Write a folder of `.txt` files."""
    save(folder, names, contents, lambda: check_folder(folder, names, overwrite))


def save(
    folder: Path, names: list[str], contents: Iterable[bytes | Path], check: Callable[[], None]
) -> None:
    """Write files to a hidden folder as their `contents` come, and then move them all.

    A `Path` becomes a link to that file. `check` refuses what is in the way. It runs first, and
    again when no other writer can move files into the folder.
    """
    check()
    place = Path(os.path.realpath(folder))
    with _workspace(place if place.exists() else place.parent) as work:
        draft = work / "new"
        _make_folders(draft, names)
        for name, content in zip(names, contents, strict=True):
            if isinstance(content, bytes):
                with open(os.path.join(draft, name), "xb") as file:
                    file.write(content)
                continue
            with suppress(OSError):
                (draft / name).symlink_to(content)
            if not (draft / name).exists():  # as on FAT, and for most users of Windows
                shutil.copyfile(content, draft / name)
        try:
            draft.rename(place)  # the system refuses if that has files
        except OSError:
            if not place.is_dir():
                raise
            _swap(work, place, names, check)


@contextmanager
def _workspace(home: Path) -> Iterator[Path]:
    """Yield a hidden folder on the disk where the files will be."""
    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f"{_HIDDEN}new-", dir=home) as work:
        try:
            yield Path(work)
        finally:
            shutil.rmtree(work, ignore_errors=True)  # if Ctrl-C stops this, `with` does the rest


def _swap(work: Path, folder: Path, names: list[str], check: Callable[[], None]) -> None:
    """Move the old files aside and the new ones in, or else put everything back.

    All the old go before any new one comes, so even a killed process never leaves a mix of both.
    The folder for the old files is also the lock: it cannot be moved onto another writer's.
    """
    draft, lock, aside = work / "new", work / "old", folder / f"{_HIDDEN}old"
    _make_folders(lock, [*names, f"{_HIDDEN}lock/"])
    try:
        try:
            lock.rename(aside)
        except OSError as error:
            raise FileExistsError(
                f"Another writer is moving files into {folder}. If it was killed, the files that "
                f"it replaced lie in {aside}: remove that folder, and write again."
            ) from error
        check()
        _make_folders(folder, names)
        for name in filter(lambda name: os.path.lexists(folder / name), names):
            if not ((folder / name).is_symlink() or (draft / name).is_symlink()):
                shutil.copymode(folder / name, draft / name)
            shutil.move(folder / name, aside / name)
        for name in names:
            shutil.move(draft / name, folder / name)
        aside.rename(lock)
    except BaseException:
        # The disk says what has moved, since Ctrl-C may come between any two steps.
        if not lock.exists():
            for name in names:
                if not os.path.lexists(draft / name):
                    (folder / name).unlink()
                if os.path.lexists(aside / name):
                    shutil.move(aside / name, folder / name)
            aside.rename(lock)
        raise


def _make_folders(top: Path, names: list[str]) -> None:
    for within in {"", *(name.rpartition("/")[0] for name in names)}:
        (top / within).mkdir(parents=True, exist_ok=True)
