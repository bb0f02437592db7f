"""An output folder that exists is filled where it is, and a full disk leaves nothing half written."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from vcog_train.errors import UserError, full_disk
from vcog_train.files import contents, exclusive, new_folder, require_whole

MARKS = {
    "generate": "generated.json",
    "prepare": "manifest.json",
    "score": "metrics.json",
    "export": "vcog.json",
    "train": "adapter",
    "eval": "metrics.json",
    "study": "mine.md",
}


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture
def words(source, train_words, trained_run, tmp_path):
    (tmp_path / "mine.yaml").write_text("title: Mine\nseeds: [0]\nmodels: {guess: {responder: random}}")
    (tmp_path / "theirs.jsonl").write_text('{"id": "a", "predicted": "A", "answer": "A"}')

    def of(command, output):
        if command == "train":
            return [command, *train_words(output, "train.max_steps=1")]
        if command == "export":
            return [command, trained_run(), f"output={output}"]
        own = {
            "generate": ["count=2", "cell_size=64"],
            "prepare": [f"data.source={source}"],
            "score": [tmp_path / "theirs.jsonl"],
            "eval": ["model=random", f"data.source={source}"],
            "study": [tmp_path / "mine.yaml", f"data.source={source}"],
        }
        return [command, *own[command], f"output={output}"]

    return of


@pytest.mark.parametrize("command", MARKS)
@pytest.mark.parametrize("named_by", ["dot", "link"])
def test_a_volume_is_filled_in_place_and_its_parent_is_not_written(
    command, named_by, words, vcog, tmp_path, monkeypatch
):
    volume = tmp_path / "mnt" / "volume"
    (volume / "lost+found").mkdir(parents=True)
    (volume / ".DS_Store").write_text("view")
    (tmp_path / "link").symlink_to(volume)
    os.utime(volume.parent, ns=(0, 0))  # any entry that is made, renamed or removed there sets this
    monkeypatch.chdir(volume)
    vcog(*words(command, "." if named_by == "dot" else tmp_path / "link"))
    assert Path(MARKS[command]).exists() and volume.samefile(".") and (tmp_path / "link").is_symlink()
    assert volume.parent.stat().st_mtime_ns == 0
    assert names(volume) - contents(volume) == {"lost+found", ".DS_Store"}


def test_a_failure_keeps_a_folder_that_was_there_and_leaves_none_that_was_not(tmp_path):
    (tmp_path / "there").mkdir()
    for hold in (new_folder, exclusive):
        for name in ("there", "new"):
            with pytest.raises(KeyError), hold(tmp_path / name):
                raise KeyError
    assert list(tmp_path.rglob("*")) == [tmp_path / "there"]


def test_two_jobs_cannot_fill_one_folder(tmp_path):
    with new_folder(tmp_path) as stage:
        (stage / "first").touch()
        with pytest.raises(UserError, match="another job"), new_folder(tmp_path):
            pass
    assert names(tmp_path) == {"first"}


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(UserError, match="appeared"), new_folder(tmp_path) as stage:
        (stage / "README.md").write_text("ours")
        (tmp_path / "README.md").write_text("theirs")
    assert (tmp_path / "README.md").read_text() == "theirs"


KILLED_WHILE_MOVING = """
import pathlib, signal, sys
from vcog_train.files import new_folder
rename = pathlib.Path.rename
pathlib.Path.rename = lambda old, new: signal.raise_signal(9) if old.name == "c" else rename(old, new)
with new_folder(pathlib.Path(sys.argv[1]), last=["a"]) as stage:
    for name in "abc":
        (stage / name).mkdir()
"""


def test_a_half_moved_output_is_not_whole_and_does_not_block_the_next_job(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_MOVING, tmp_path]).returncode == -signal.SIGKILL
    assert (tmp_path / "b").exists() and not (tmp_path / "a").exists()
    with pytest.raises(UserError, match="only partly written"):
        require_whole(tmp_path)
    (tmp_path / "c").write_text("theirs")
    assert contents(tmp_path) == {"c"}
    (tmp_path / "c").unlink()
    with new_folder(tmp_path) as stage:
        (stage / "d").touch()
    assert names(tmp_path) == {"d"}


def test_a_report_is_written_through_a_link_and_into_a_mounted_file(words, vcog, tmp_path, monkeypatch):
    vcog(*words("score", tmp_path / "scores"))
    page, link = tmp_path / "page.html", tmp_path / "link.html"
    link.symlink_to(page)
    vcog("report", tmp_path / "scores", f"output={link}")
    written = page.read_text()
    assert link.is_symlink()

    def busy(old, new):
        raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))

    page.write_text("")
    monkeypatch.setattr(Path, "replace", busy)
    vcog("report", tmp_path / "scores", f"output={page}")
    assert page.read_text() == written


@contextmanager
def room_for(size):
    """No file can grow beyond this many bytes."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("command", MARKS)
def test_a_full_disk_is_one_line_and_leaves_no_finished_output(command, words, vcog, tmp_path):
    given = words(command, tmp_path / "out")
    with room_for(300):
        message = vcog(*given, fails=True)
    assert message.startswith("error: the disk is full") and message.count("\n") == 1
    assert not (tmp_path / "out" / MARKS[command]).exists()
    vcog(*given)


@pytest.mark.parametrize("name", ["tokenizer.json", "model.safetensors"])
def test_a_disk_that_fills_during_an_export_leaves_none_of_it(name, words, vcog, tmp_path):
    vcog(*words("export", tmp_path / "whole"), "merge=true")
    (tmp_path / "volume").mkdir()
    with room_for((tmp_path / "whole" / name).stat().st_size - 1):
        message = vcog(*words("export", tmp_path / "volume"), "merge=true", fails=True)
    assert message.startswith("error: the disk is full") and not names(tmp_path / "volume")


def test_a_full_disk_is_known_in_a_librarys_own_exception(source, tmp_path):
    with room_for(10), pytest.raises(shutil.Error) as raised:
        shutil.copytree(source / "train" / "0", tmp_path / "copy")
    assert full_disk(raised.value) == "File too large"
    assert full_disk(Exception("No space left on device (os error 28)")) == "No space left on device"
    assert full_disk(FileNotFoundError(errno.ENOENT, "No such file")) is None
