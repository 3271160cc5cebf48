import numpy as np
import pytest

import simstudy
from simstudy.generate.exams import generate_exam
from simstudy.study.conditions import build_conditions
from simstudy.study.config import load_study


def draw_residuals(rng, **keys):
    exam = generate_exam(rng, times=True, n_examinees=4000, **keys)
    return exam, np.log(exam.exam.fields["times"]) - exam.time_items.intensity


def test_times_are_separate_conditions_on_the_same_scores():
    grid = {"n_cheaters": 50, "n_exposed": 7, "baseline": False, "group_size": 20}
    study = load_study(None, {"grid": grid | {"times": [False, True], "log_time_shift": [0.4, 0]}}, None)
    exams = [condition.draw_exam(1, 0).exam for condition in build_conditions(study)]
    assert ["times" in exam.fields for exam in exams] == [False, True, True]
    for name in ("responses", "groups"):
        assert all((exam.fields[name] == exams[0].fields[name]).all() for exam in exams)
    shifts = np.log(exams[2].fields["times"] / exams[1].fields["times"])
    assert shifts[shifts != 0] == pytest.approx([0.4] * 350)


def test_speed_has_the_stated_distribution(rng):
    exam, residuals = draw_residuals(rng)
    covariance = np.cov(residuals.T)
    assert covariance[np.triu_indices(25, 1)].mean() == pytest.approx(0.2**2, rel=0.1)
    assert covariance.diagonal() == pytest.approx(0.2**2 + exam.time_items.discrimination**-2, rel=0.1)
    assert np.cov(-residuals.mean(1), exam.theta)[0, 1] == pytest.approx(0.2 * 0.3, abs=0.012)


def test_drift_grows_from_its_point_to_the_end(rng):
    _, residuals = draw_residuals(rng, drift_share=0.5, drift_point=0.6, log_time_drift=1)
    assert residuals.mean(0) == pytest.approx(np.append(np.zeros(15), np.arange(1, 11) / 20), abs=0.05)


def test_speeded_examinees_are_faster_and_weaker_at_the_end(rng):
    exam, residuals = draw_residuals(rng, n_cheaters=2000, behaviour="speeded", cheater_sd=1)
    assert residuals[exam.cheater].mean(0) == pytest.approx([0] * 18 + [-0.7] * 7, abs=0.06)
    expected = exam.items.expected(exam.theta[exam.cheater] - 2)[18:].mean()
    assert exam.responses[exam.cheater, 18:].mean() == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("delivery", ["linear", "forms"])
@pytest.mark.parametrize(
    "keys", [{"n_cheaters": 1000, "behaviour": "rapid_guessing"}, {"stop_share": 0.25, "after_stop": "guess"}]
)
def test_rapid_guesses_are_right_by_chance(rng, keys, delivery):
    exam, _ = draw_residuals(rng, delivery=delivery, missing=0.05, **keys)
    times = exam.exam.fields["times"]
    assert (np.isnan(times) == np.isnan(exam.responses)).all()
    assert (times <= 5).any(1).mean() == pytest.approx(0.25, abs=0.025)
    assert exam.responses[times <= 5].mean() == pytest.approx(0.25, abs=0.025)


def test_simulated_files_give_the_scores_of_known_parameters():
    grid, detectors = {"n_cheaters": 20, "n_exposed": 7, "n_examinees": 200, "times": True}, ["time_fit", "l_st"]
    exam = simstudy.simulate(grid=grid, detectors=detectors, item_parameters="known")
    scores = simstudy.score(exam.responses, detectors, items=exam.items, times=exam.times)
    assert scores[detectors].to_numpy() == pytest.approx(exam.scores[detectors].to_numpy())


@pytest.mark.parametrize("key", ["log_time_shift", "drift_share"])
def test_time_keys_need_times(key):
    with pytest.raises(simstudy.InputError, match=f"grid.{key} has no effect.*grid.times=true"):
        simstudy.simulate(grid={"n_cheaters": 20, "n_exposed": 7, key: 0.3})
