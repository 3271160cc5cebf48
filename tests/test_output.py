"""A command replaces only what it wrote, and writes all of its files or none."""

import errno
import shutil
import subprocess
from pathlib import Path

import pytest

from simstudy import InputError
from simstudy.data.output import OutputDirectory

ROOT = Path(__file__).parents[1]


def write_files(directory, files, command="run", inputs=()):
    with OutputDirectory(directory, command, list(files), inputs).stage_files() as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def read_files(directory):
    paths = (path for path in directory.rglob("*") if path.is_file() and ".manifest" not in path.parts)
    return {path.relative_to(directory).as_posix(): path.read_text() for path in paths}


def test_own_files_are_replaced_or_removed_and_others_are_kept(tmp_path):
    write_files(tmp_path, {"a.csv": "1", "tables/stale.csv": "1", "tables/edited.csv": "1"})
    (tmp_path / "tables/edited.csv").write_text("edited")
    (tmp_path / "tables/table1.csv").write_text("user's")
    write_files(tmp_path, {"a.csv": "2"})
    assert read_files(tmp_path) == {"a.csv": "2", "tables/edited.csv": "edited", "tables/table1.csv": "user's"}


@pytest.mark.parametrize(
    ("name", "command", "message"),
    [
        ("foreign.csv", "run", "foreign.csv was not written by"),
        ("edited.csv", "run", "edited.csv was modified"),
        ("input.csv", "run", "input.csv is an input"),
        ("own.csv", "screen", "own.csv was not written by simstudy screen"),
        ("link.csv", "run", "link.csv was not written by"),
        ("foreign.csv/table.csv", "run", "Cannot create the directory .*foreign.csv"),
    ],
)
def test_a_conflict_is_refused_by_name_before_any_work(tmp_path, name, command, message):
    write_files(tmp_path, {"own.csv": "1", "edited.csv": "1", "input.csv": "1"})
    (tmp_path / "edited.csv").write_text("2")
    (tmp_path / "foreign.csv").write_text("1")
    (tmp_path / "link.csv").symlink_to("absent")
    with pytest.raises(InputError, match=message):
        OutputDirectory(tmp_path, command, [name], [tmp_path / "input.csv", None])


def test_a_file_created_during_the_work_is_not_replaced(tmp_path):
    output = OutputDirectory(tmp_path, "run", ["a.csv"])
    (tmp_path / "a.csv").write_text("user's")
    with pytest.raises(InputError, match=r"a\.csv"), output.stage_files() as staging:
        (staging / "a.csv").write_text("ours")
    assert read_files(tmp_path) == {"a.csv": "user's"}


def test_a_full_disk_leaves_the_earlier_output_intact(tmp_path):
    write_files(tmp_path, files := {"a.csv": "1", "b.csv": "1"})
    output = OutputDirectory(tmp_path, "run", list(files))
    with pytest.raises(InputError, match="No space left"), output.stage_files() as staging:
        (staging / "a.csv").write_text("2")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert read_files(tmp_path) == files


def test_an_interrupted_replacement_can_be_repeated(tmp_path, monkeypatch):
    def move_then_interrupt(source, destination, _):
        source.replace(destination)
        raise KeyboardInterrupt

    write_files(tmp_path, {"a.csv": "1", "b.csv": "1"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move_then_interrupt)
        write_files(tmp_path, {"a.csv": "2", "b.csv": "2"})
    write_files(tmp_path, files := {"a.csv": "3", "b.csv": "3"})
    assert read_files(tmp_path) == files


def test_output_without_a_manifest_is_backed_up_and_user_files_are_kept(tmp_path):
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables/table5.md").write_text(edited := "**Table 5. My own caption**")
    (tmp_path / "tables/table3.md").write_text("user's")
    with pytest.raises(InputError, match=r"table3\.md"):
        write_files(tmp_path, {"tables/table3.md": "new"})
    write_files(tmp_path, {"tables/table5.md": "new"})
    (backup,) = tmp_path.glob("before-upgrade*")
    expected = {"tables/table3.md": "user's", "tables/table5.md": "new", f"{backup.name}/tables/table5.md": edited}
    assert read_files(tmp_path) == expected


def test_a_clone_can_be_written_again_and_stays_clean(tmp_path):
    def run_git(*arguments):
        return subprocess.check_output(["git", *arguments], cwd=tmp_path, text=True)

    def write_study(untracked):
        write_files(tmp_path / "results/full", {"summary.csv": "1", "tables/table5.md": "1", "report.html": untracked})
        write_files(tmp_path / "figures/full", {"figure1.png": "1", "figure1.pdf": untracked})

    shutil.copy(ROOT / ".gitignore", tmp_path)
    run_git("init", "-q")
    write_study("one machine")
    run_git("add", ".")
    run_git("clean", "-qfdx")
    assert set(read_files(tmp_path / "results/full")) == {"summary.csv", "tables/table5.md"}
    write_study("another machine")
    assert run_git("ls-files", "--modified", "--others", "--exclude-standard") == ""
