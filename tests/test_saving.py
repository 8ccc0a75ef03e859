"""Writers keep names as text, and never lose or mix what is on disk."""

import io
import os
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import geomkit as gk
from geomkit.labels import (
    Labels,
    read_coco,
    read_dota,
    read_yolo,
    write_coco,
    write_dota,
    write_yolo,
)

write_boxes, read_boxes = partial(write_yolo, task="detect"), partial(read_yolo, task="detect")
in_folders = pytest.mark.parametrize("write", [write_dota, write_boxes], ids=["dota", "yolo"])
everywhere = pytest.mark.parametrize(
    "write", [write_coco, write_dota, write_boxes], ids=["coco", "dota", "yolo"]
)
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs links and modes")


def labelled(keys, classes=("cat",), width=4, score=None, **settings):
    """Each image has a row of each class."""
    scores = None if score is None else [score] * len(classes)
    image = gk.Detections.from_arrays(
        [[0, 0, width, 2]] * len(classes), class_id=range(len(classes)), confidence=scores
    )
    return Labels(dict.fromkeys(keys, image), classes, resolution_wh=(9, 9), **settings)


def on_disk(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


PIECES = ["..", "/", "\\", "\n", "\r", " ", ",", "\t", "\0", "\x85", "\u2028", "\ufeff", "\ud800"]
PIECES += ["a", "A", "1", "-", ".", "e", "nan", "C:", "*", "\u00e9", "e\u0301", "._", ".jpg", '"']
texts = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
FORMATS = [(write_coco, read_coco), (write_dota, read_dota), (write_boxes, read_boxes)]


@pytest.mark.parametrize("score", [None, 0.5])
@pytest.mark.parametrize(("write", "read"), FORMATS, ids=["coco", "dota", "yolo"])
@given(key=texts, file_name=texts, name=texts)
@example(key="../../a", file_name="", name="../b\nc d")
@example(key="a", file_name="C:\\..\\a.jpg", name="1.5")
@example(key="a" * 300, file_name="", name="b")
@example(key="a", file_name="", name="b" * 300)
def test_any_name_reads_back_or_is_refused(write, read, score, key, file_name, name):
    labels = labelled([key], [name], score=score, file_names={key: file_name})
    with tempfile.TemporaryDirectory() as home:
        out = Path(home, "deep", "out")
        out.parent.mkdir()
        try:
            report = write(labels, out)
        except ValueError as error:
            assert str(error).startswith(("Image ", "Class ")) and len(on_disk(Path(home))) == 1
            return
        assert all(path in (out, out.parent) or path.parent == out for path in on_disk(Path(home)))
        [image] = read(out).values()
    assert len(image) == 1
    if write is not write_coco:
        assert image["class_name"].tolist() == [report.renamed.get(name, name)]


@in_folders
def test_images_are_named_as_trainers_look_for_them(tmp_path, write):
    keys = [1, 2, "x/b.JPG", "c_jpg.rf.9f", "../d e"]
    labels = labelled(keys, file_names={1: "..\\..\\a.1.png"})
    expected = ["a.1.txt", "2.txt", "b.txt", "c_jpg.rf.9f.txt", "d e.txt"]
    assert write(labels, tmp_path).files[:5] == expected
    assert set(os.listdir(tmp_path)) - {"classes.txt"} == set(expected)


@in_folders
def test_only_the_extension_of_an_image_is_dropped(tmp_path, write):
    labels = labelled([1, 2], file_names={1: "2024.01.02_cam", 2: "2024.01.03.TIF"})
    assert write(labels, tmp_path).files[:2] == ["2024.01.02_cam.txt", "2024.01.03.txt"]


@in_folders
@pytest.mark.parametrize("top", ["", "/data/set/", "../../", "C:\\set\\"])
def test_images_that_share_a_stem_keep_their_folders_inside_the_destination(tmp_path, write, top):
    names = dict(enumerate(top + name for name in ["day/1.jpg", "../night/1.jpg", "day/2.jpg"]))
    write(labelled(names, file_names=names), tmp_path / "out")
    written = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("?.txt")}
    assert written == {"out/day/1.txt", "out/night/1.txt", "out/day/2.txt"}


@pytest.mark.parametrize(
    ("write", "labels", "message"),
    [
        (write_boxes, labelled(["a", "A"]), "'a' and 'A' would both"),
        (write_dota, labelled(["\u00e9", "e\u0301"]), "would both"),
        (write_dota, labelled([1, 2], file_names={1: "x/a.jpg", 2: "x/a.png"}), "1 and 2"),
        (write_coco, labelled([1, "1"]), "1 and '1'"),
        (write_boxes, labelled(["Classes"]), "taken"),
        (write_boxes, labelled([1], ["a b", "a\nb"]), "classes 'a b' and"),
        (write_dota, labelled([1], ["a b", "a-b"]), "classes 'a b' and 'a-b'"),
        (write_dota, labelled([1], ["a", "A"], score=1), "classes 'a' and 'A'"),
        (write_dota, labelled(["a b"], score=1), "a space"),
        (write_dota, labelled(["Task1_a"]), "pass for results"),
    ],
)
def test_names_that_collide_are_refused_before_anything_is_written(
    tmp_path, write, labels, message
):
    with pytest.raises(ValueError, match=message):
        write(labels, tmp_path / "new" / "out")
    assert not on_disk(tmp_path)


@pytest.mark.parametrize("key", ["C:a", "a?", "nul", "COM1.b"])
def test_names_that_windows_cannot_have_are_refused_there(tmp_path, monkeypatch, key):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(ValueError, match="file_names"):
        write_dota(labelled([key]), tmp_path)


@everywhere
def test_what_exists_is_replaced_only_on_request(tmp_path, write):
    write(labelled("ab"), tmp_path / "x" / "out")
    old = on_disk(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(labelled("ab", width=5), tmp_path / "x" / "out")
    assert on_disk(tmp_path) == old
    write(labelled("ab", width=5), tmp_path / "x" / "out", overwrite=True)
    assert on_disk(tmp_path).keys() == old.keys() and on_disk(tmp_path) != old


@everywhere
def test_a_detour_through_an_absent_folder_replaces_nothing(tmp_path, write):
    write(labelled("a"), tmp_path / "out")
    old = on_disk(tmp_path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write(labelled("a", width=5), tmp_path / "runs" / ".." / "out")
    assert on_disk(tmp_path) == old


@everywhere
@pytest.mark.parametrize("start", ["absent", "empty", "full"])
def test_of_two_writers_one_is_refused_and_nothing_is_mixed(tmp_path, write, start):
    sets = [labelled(range(30), width=width) for width in (4, 5)]

    def contents(out):
        return [path.read_bytes() for path in sorted([out, *out.glob("*")]) if path.is_file()]

    def attempt(labels, out, barrier):
        barrier.wait()
        try:
            return bool(write(labels, out, overwrite=start == "full"))
        except FileExistsError:
            return False
        except PermissionError:  # Windows replaces no file that the other writer has open
            assert sys.platform == "win32" and start == "full"
            return False

    for number, labels in enumerate(sets):
        write(labels, tmp_path / f"alone{number}")
    for out in (tmp_path / str(run) for run in range(10)):
        if start == "full":
            write(labelled(range(30), width=6), out)
        elif start == "empty" and write is not write_coco:
            out.mkdir()
        old = contents(out)
        with ThreadPoolExecutor(2) as pool:
            done = list(pool.map(attempt, sets, [out] * 2, [threading.Barrier(2)] * 2))
        assert sum(done) == 1 or (start == "full" and (any(done) or sys.platform == "win32"))
        written = [contents(tmp_path / f"alone{k}") for k in (0, 1) if done[k]]
        assert contents(out) in (written or [old])
    assert not list(tmp_path.rglob(".geomkit*"))


@in_folders
def test_other_files_stay_and_stale_labels_are_refused(tmp_path, write):
    write(labelled("ab"), tmp_path)
    (tmp_path / "a.jpg").write_bytes(b"pixels")
    old = on_disk(tmp_path)
    with pytest.raises(FileExistsError, match=r"'b.txt'. They would be read as part of it"):
        write(labelled("ac"), tmp_path, overwrite=True)
    assert on_disk(tmp_path) == old
    write(labelled("abc"), tmp_path, overwrite=True)
    assert old.items() < on_disk(tmp_path).items()


@everywhere
def test_a_folder_never_gives_way_to_a_file_or_a_file_to_a_folder(tmp_path, write):
    (tmp_path / "out" / "a.txt").mkdir(parents=True)
    (tmp_path / "file").touch()
    old = on_disk(tmp_path)
    for name in ["out"] if write is write_coco else ["out", "file"]:
        with pytest.raises(FileExistsError, match="is not a"):
            write(labelled("a"), tmp_path / name, overwrite=True)
    assert on_disk(tmp_path) == old


@posix_only
@in_folders
def test_a_link_in_the_folder_is_replaced_and_not_followed(tmp_path, write):
    (tmp_path / "out").mkdir()
    (tmp_path / "precious").write_text("mine")
    (tmp_path / "out/a.txt").symlink_to(tmp_path / "precious")
    write(labelled("a"), tmp_path / "out", overwrite=True)
    assert (tmp_path / "precious").read_text() == "mine"


@posix_only
@everywhere
def test_new_files_have_the_usual_mode_and_replaced_ones_their_own(tmp_path, write):
    (tmp_path / "usual").touch()
    write(labelled("a"), tmp_path / "out")
    path = tmp_path / ("out" if write is write_coco else "out/a.txt")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    path.chmod(0o600)
    write(labelled("a"), tmp_path / "out", overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600


@everywhere
@pytest.mark.parametrize("has_old", [False, True])
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_a_failure_at_any_step_leaves_the_old_set_or_the_new(tmp_path, write, has_old, error):
    def states(name):
        home = tmp_path / name
        home.mkdir()
        if has_old:
            write(labelled("ab"), home / "out")
        return home, lambda: {path.relative_to(home): own for path, own in on_disk(home).items()}

    # Failing to remove the hidden files is no error, but Ctrl-C may come then too.
    changes = [os.rename, os.replace, *[os.unlink, os.rmdir] * (error is KeyboardInterrupt)]
    changes += [io.open]
    home, state = states("whole")
    old, _, new = state(), write(labelled("abc", width=5), home / "out", overwrite=True), state()
    for last in count():
        (home, state), steps = states(str(last)), count()

        def step(frame, event, function, last=last, steps=steps):
            """Fail just before a call that changes the disk. Ctrl-C may also come just after it."""
            events = ["c_call", "c_return"] if error is KeyboardInterrupt else ["c_call"]
            if event in events and function in changes and next(steps) == last:
                raise error

        sys.setprofile(step)
        try:
            write(labelled("abc", width=5), home / "out", overwrite=has_old)
        except error:
            assert state() in (old, new)
        finally:
            sys.setprofile(None)
        if next(steps) <= last:
            break
    assert last >= 2 and state() == new
