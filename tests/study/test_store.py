"""Long runs lose nothing, and never mix what does not belong together."""

import errno
import fcntl
import os
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr

import simstudy
from simstudy.results import store

pytestmark = pytest.mark.usefixtures("no_figures")

PLUGIN = """
lazy import statistics
import time
from pathlib import Path
import helpers

LOG = Path(__file__).with_name("calls")

def get_scale():
    return statistics.mean([1, 3])

def log_call(name):
    with LOG.open("a") as log:
        log.write(name + "\\n")

def first(responses):
    log_call("first")
    return responses[:, :10].sum(1) * get_scale() + helpers.get_shift()

def second(responses):
    log_call("second")
    return responses[:, 10:].sum(1)

def slow(responses):
    time.sleep(0.03)
    return first(responses)
"""


@pytest.fixture
def count_calls(tmp_path):
    """Write the plug-in. The fixture counts the calls of its detectors since the last reset."""
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "helpers.py").write_text("def get_shift():\n    return 1\n")
    (log := tmp_path / "calls").touch()

    def count(reset=True):
        names = log.read_text().split()
        if reset:
            log.write_text("")
        return names.count("first"), names.count("second")

    return count


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def read_summary(directory):
    return Path(directory, "summary.csv").read_text()


def run_smoke(**keys):
    return simstudy.run("smoke", **{"replications": 2, "n_jobs": 1} | keys)


def test_only_missing_cells_are_computed(cli, count_calls):
    def run(*keys, out="a"):
        return cli("run", "+grid=smoke", "n_jobs=1", *keys, "--out", out)

    both = "detectors=[mine.py:first,mine.py:second]"
    run("detectors=[mine.py:first]", "replications=10")
    assert count_calls() == (20, 0)
    initial = read_summary("a")
    run(both, "replications=20")
    assert count_calls() == (20, 40)
    extended = read_summary("a")
    run("detectors=[mine.py:first]", "replications=10")
    assert (count_calls(), read_summary("a")) == ((0, 0), initial)
    assert xr.load_dataset("a/results.nc")["status"].all()
    run(both, "replications=20", out="b")
    assert read_summary("b") == extended
    count_calls()
    run(both, "replications=20", "grid.n_cheaters=[10,50]")
    assert count_calls() == (20, 20)
    assert "New alpha 0.01" in run(both, "replications=5", "alphas=[0.05,0.01]").err
    assert set(pd.read_csv("a/summary.csv")["alpha"].dropna()) == {0.05, 0.01}


def test_an_edit_recomputes_its_detector_alone(cli, count_calls, tmp_path):
    def run():
        return cli("run", "+grid=smoke", "n_jobs=1", "replications=2", "detectors=[mine.py:first,mine.py:second]")

    run()
    count_calls()
    (tmp_path / "mine.py").write_text("# A comment\n" + PLUGIN + "\ndef third(responses): ...\n")
    run()
    assert count_calls() == (0, 0)
    (tmp_path / "mine.py").write_text(PLUGIN.replace("[1, 3]", "[1, 5]"))
    assert "first has changed" in run().err
    assert count_calls() == (4, 0)


@pytest.mark.parametrize(
    ("body", "edited_file", "template"),
    [
        ("from signs import SIGN", "signs.py", "SIGN = {}"),
        ("SIGN = importlib.import_module('signs').SIGN", "signs.py", "SIGN = {}"),
        ("SIGN = read_sign()", "sign.txt", "{}"),
    ],
)
def test_an_edit_of_a_file_opened_during_the_call_recomputes(tmp_path, monkeypatch, body, edited_file, template):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [os.fspath(tmp_path), *sys.path])
    Path("inner.py").write_text(
        "import functools, importlib, pathlib\n"
        "@functools.cache\ndef read_sign():\n    return int(pathlib.Path('sign.txt').read_text())\n"
        f"def first(responses):\n    {body}\n    return SIGN * responses.sum(1)\n"
        "def second(responses):\n    return first(responses)\n"
    )
    aucs = []
    for sign in ("+1", "-1"):
        Path(edited_file).write_text(template.format(sign))
        aucs.append(run_smoke(detectors=["inner.py:first", "inner.py:second"], out="a")["auc"].values[1])
    assert aucs[0] + aucs[1] == pytest.approx(1)
    Path(edited_file).unlink()


def test_an_edit_of_a_file_that_a_generator_reads_recomputes(tmp_path):
    def generate_exam(rng):
        """Only some replications read the file, so a trial exam may not."""
        cheater = np.arange(40) < 10
        responses = rng.integers(2, size=(40, 6)).astype(float)
        if rng.random() < 0.3:
            responses[cheater] = int(path.read_text())
        return simstudy.SimulatedExam(responses=responses, cheater=cheater)

    def run(score, out):
        path.write_text(score)
        keys = {"grid": {"generator": generate_exam}, "detectors": [lambda responses: responses.sum(1)]}
        return simstudy.run(**keys, replications=10, n_jobs=1, out=out)["auc"].values

    path = tmp_path / "score.txt"
    initial, edited = run("1", tmp_path / "a"), run("0", tmp_path / "a")
    assert initial.mean() > edited.mean()
    np.testing.assert_array_equal(edited, run("0", None))


def test_a_notebook_function_is_identified_by_its_closure_too(tmp_path):
    def compute_auc(sign):
        return run_smoke(detectors=[lambda responses: sign * responses.sum(1)], out=tmp_path, n_jobs=2)["auc"].mean()

    assert compute_auc(1) + compute_auc(-1) == pytest.approx(1)


def test_another_seed_is_refused_unless_overwriting(cli):
    keys = "run", "+grid=smoke", "replications=3", "n_jobs=1", "--out", "a"
    cli(*keys)
    stored, initial = Path("a/results.nc").read_bytes(), read_summary("a")
    refused = cli(*keys, "seed=7")
    assert (refused.status, Path("a/results.nc").read_bytes()) == (2, stored)
    assert "seed=2010, not 7" in refused.err
    assert cli(*keys, "seed=7", "--overwrite").status == 0
    assert read_summary("a") != initial


def test_an_edited_item_file_is_another_condition(tmp_path, binary):
    def run(shift, out):
        binary.items.assign(b=binary.items["b"] + shift).to_csv(tmp_path / "bank.csv", index=False)
        grid = {"items": tmp_path / "bank.csv", "exposure": "listed", "baseline": False}
        return simstudy.summarize(run_smoke(grid=grid, out=out))

    run(0, tmp_path / "a")
    pd.testing.assert_frame_equal(run(1, tmp_path / "a"), run(1, None))
    assert xr.load_dataset(tmp_path / "a/results.nc")["n_exposed"].values.tolist() == [5, 5]


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_and_leaves_no_workers(cli, spawn, count_calls, tmp_path, signal_number):
    keys = "run", "+grid=smoke", "detectors=[mine.py:slow]", "replications=60", "n_jobs=2", "--out", "a"
    process = spawn("simstudy", *keys)
    wait_until(lambda: count_calls(reset=False)[0] > 50)
    process.send_signal(signal.SIGSTOP)  # so that it cannot finish meanwhile
    assert "Another run is using" in cli(*keys).err
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal_number)
    process.send_signal(signal.SIGCONT)
    assert process.wait() in (-signal_number, 128 + signal_number)
    wait_until(lambda: not any(child.is_running() and child.status() != psutil.STATUS_ZOMBIE for child in children), 10)
    with (tmp_path / "a/.journal").open("ab") as journal:
        journal.write(b"\x93NUMPY\x01\x00v\x00{'descr'")  # a truncated write
    count_calls()
    assert cli(*keys).status == 0
    assert 0 < count_calls()[0] <= 110
    uninterrupted = run_smoke(detectors=[f"{tmp_path}/mine.py:first"], replications=60)
    assert (simstudy.load_results("a")["auc"].values[1] == uninterrupted["auc"].values[1]).all()


@pytest.mark.parametrize("error_number", [errno.ENOSYS, errno.ENOLCK])
def test_a_run_resumes_on_another_node_without_flock(tmp_path, monkeypatch, error_number):
    def refuse_flock(*_):
        raise OSError(error_number, os.strerror(error_number))

    monkeypatch.setattr(fcntl, "flock", refuse_flock)
    monkeypatch.setattr(store, "LEASE_SECONDS", 0.3)
    with store.Store(tmp_path).lock():
        lease = (tmp_path / ".lease").read_text()
    (tmp_path / ".lease").write_text(lease.replace(os.uname().nodename, "another-node"))
    assert run_smoke(out=tmp_path)["status"].all()


def test_an_unreadable_or_foreign_results_file_is_named_and_kept(tmp_path, monkeypatch):
    def refuse_results(path, *arguments, **options):
        if path.name == "results.nc":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        return open(path, *arguments, **options)  # noqa: PTH123

    xr.Dataset({"x": 1}).to_netcdf(path := tmp_path / "results.nc")
    content = path.read_bytes()
    with pytest.raises(simstudy.InputError, match="not written by simstudy"):
        run_smoke(out=tmp_path, overwrite=True)
    with monkeypatch.context() as patch, pytest.raises(simstudy.InputError, match=r"results\.nc: Permission denied\.$"):
        patch.setattr(Path, "open", refuse_results)  # root ignores a file's mode
        run_smoke(out=tmp_path)
    assert path.read_bytes() == content


def test_a_user_file_in_the_way_is_refused_before_any_work(tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ("figure1.png", "power.png"):
        (tmp_path / "figures" / name).write_text("user's")
    with pytest.raises(simstudy.InputError, match=r"power\.png"):
        run_smoke(out=tmp_path)
    assert not (tmp_path / "results.nc").exists()
    (tmp_path / "figures/power.png").unlink()
    run_smoke(out=tmp_path)
    assert (tmp_path / "figures/figure1.png").read_text() == "user's"
