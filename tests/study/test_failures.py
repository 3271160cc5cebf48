import shlex
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import simstudy
from simstudy.detectors import get_shipped_detectors

pytestmark = pytest.mark.usefixtures("no_figures")


def run(*detectors, **keys):
    return simstudy.run("smoke", detectors=list(detectors), **{"n_jobs": 1} | keys)


def test_a_detector_that_sometimes_raises_fails_alone():
    def flaky(responses, rng):
        if rng.random() < 0.2:
            raise RuntimeError("random failure")
        return responses.sum(1)

    results = run(flaky, "lcz", replications=100)
    row = simstudy.summarize(results).query("detector == 'flaky' and measure == 'auc'").iloc[0]
    assert 8 < row["n_failed"] < 35
    assert row["n_valid"] + row["n_failed"] == 100
    xr.testing.assert_equal(results["auc"].sel(detector="lcz"), run("lcz", replications=100)["auc"].sel(detector="lcz"))
    assert "in flaky" in simstudy.failures(results)["traceback"][0]


@pytest.mark.parametrize(
    ("returned", "description"),
    [
        (None, "None"),
        ({"a": 1}, "a dict"),
        (np.zeros(999), "999 scores"),
        (np.full(1000, np.nan), "NaN for every"),
        (0.5, "0.5"),
    ],
)
def test_an_invalid_result_is_a_failure_that_is_reported_early(returned, description, capsys):
    def invalid(responses):
        return returned

    results = run(invalid)
    assert "invalid has failed every time" in capsys.readouterr().err
    table = simstudy.summarize(results)
    assert table["estimate"].isna().all()
    assert (table["n_failed"] == 20).all()
    message = simstudy.failures(results)["message"][0]
    assert f"invalid returned {description}" in message
    assert "each of 1000 examinees" in message


def test_writing_into_shared_data_fails_and_affects_no_other_detector():
    def writes(responses):
        responses[:] = 0
        return responses.sum(1)

    def unlocks(responses):
        responses.flags.writeable = True
        return writes(responses)

    def writes_into_fit(fits):
        fits.factor(1).lco[:] = 0
        return fits.factor(1).lco

    results = run(writes, unlocks, writes_into_fit, "lcz")
    assert (results["status"].values[..., :3] == 2).all()
    assert results["auc"].values[1, :, 3].tolist() == run("lcz")["auc"].values[1, :, 0].tolist()


def test_warnings_are_counted_across_resumes_and_workers(tmp_path):
    def warns(responses):
        warnings.warn("<careful>", stacklevel=1)
        return responses.sum(1)

    run(warns, replications=5, out=tmp_path)
    run(warns, replications=8, out=tmp_path, n_jobs=2)
    assert pd.read_csv(tmp_path / "failures.csv")[["message", "count"]].to_numpy().tolist() == [
        ["UserWarning: <careful>", 16]
    ]
    assert "16 × warning: UserWarning: &lt;careful&gt;" in (tmp_path / "report.html").read_text()


def test_the_replay_command_raises_the_same_error(cli, tmp_path):
    (tmp_path / "my plug.py").write_text(
        "def asserts(responses):\n    assert responses[0, 0], responses.sum()\n    return responses.sum(1)\n"
    )
    behaviour = "grid.behaviour={name:guessing,parameters:{chance:0.5,ability:[-1,1]}}"
    cli(
        "run",
        "+grid=smoke",
        "detectors=['my plug.py:asserts']",
        behaviour,
        "grid.model=2pl",
        "grid.baseline=false",
        "seed=4",
        "n_jobs=1",
        "--out",
        "o",
    )
    event = pd.read_csv("o/failures.csv").iloc[-1]
    replayed = cli(*shlex.split(event["replay"])[1:])
    assert replayed.status == 1
    assert event["message"] in replayed.err


@pytest.mark.parametrize("model", ["3pl", "graded"])
def test_tiny_exams_give_a_result_or_a_counted_failure(model):
    grid = {
        "n_examinees": [4, 30],
        "items": "random",
        "n_items": 5,
        "n_cheaters": 2,
        "n_exposed": 2,
        "model": model,
        "missing": [0, 0.3],
    }
    results = run(*get_shipped_detectors(), grid=grid, replications=4)
    is_done = (results["status"] == 1) & (results["n_positives"] > 0)
    assert is_done.any()
    assert np.isfinite(results["auc"].values[is_done]).all()
    events = simstudy.failures(results)
    assert events["message"].str.contains("Heywood").any()
    assert events["message"].str.contains("Constant items").any()
    assert not events["message"].str.contains("RuntimeWarning|IndexError|LinAlgError|TypeError").any(), set(
        events["message"]
    )
