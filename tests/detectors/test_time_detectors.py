"""The time and change-point detectors, against aberrance's values and against themselves on reduced tests."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

from simstudy.core.seeding import create_rng
from simstudy.data.exam import Exam
from simstudy.detectors import load_detectors
from simstudy.detectors.distributions import compute_log_chi_square_tail
from simstudy.errors import InputError
from simstudy.generate.exams import generate_exam
from simstudy.models.irt.items import Items
from simstudy.models.times.model import TimeItems
from simstudy.plugins.fits import Fits
from simstudy.plugins.inputs import DetectorInputs

DIRECTORY = Path(__file__).parents[1] / "reference/process"
ITEMS, PERSONS = (pd.read_csv(DIRECTORY / f"{name}.csv") for name in ("items", "persons"))
RESPONSES, TIMES = (
    pd.read_csv(DIRECTORY / f"{name}.csv", index_col="id").to_numpy(float) for name in ("responses", "times")
)
TOLERANCES = dict.fromkeys(["latent_speed", "time_fit", "time_kl", "l_t", "response_time_effort", "change_time"], 1e-6)
TOLERANCES |= dict.fromkeys(["joint_fit", "l_st", "change_score"], 0.002)


def create_inputs(responses, times, exposed, items=None, time_items=None):
    exam = Exam({"responses": np.asfortranarray(responses), "times": np.asfortranarray(times)}, [])
    fits = Fits(exam.responses, "3pl", known=items, known_time_items=time_items)
    return DetectorInputs(exam, fits, False, partial(create_rng, 0), exposed)


def create_reference_inputs(responses=RESPONSES, times=TIMES, columns=slice(None)):
    table = {name: values.to_numpy()[columns] for name, values in ITEMS.items()}
    items = Items.from_difficulties(table["a"], table["b"], table["c"])
    time_items = TimeItems(table["time_intensity"], table["time_discrimination"])
    return create_inputs(responses[:, columns], times[:, columns], table["exposed"] == 1, items, time_items)


def compute_scores(name, inputs, **parameters):
    return load_detectors([{"name": name, "parameters": parameters}])[0].compute_scores(inputs)


def compute_p_values(name, inputs):
    return load_detectors([name])[0].compute_p_values(inputs)


@pytest.mark.parametrize("name", TOLERANCES)
def test_statistic_matches_aberrance(name):
    expected = pytest.approx(PERSONS[name].to_numpy(), rel=TOLERANCES[name], abs=TOLERANCES[name])
    assert compute_scores(name, create_reference_inputs()) == expected


@pytest.mark.parametrize("name", ["change_score", "change_time"])
def test_change_point_matches_aberrance(name):
    assert compute_scores(name, create_reference_inputs(), location=True).tolist() == PERSONS[f"{name}_point"].tolist()


@pytest.mark.parametrize("name", TOLERANCES)
def test_missing_items_equal_a_test_without_them(name, rng):
    is_kept = rng.random(len(ITEMS)) < 0.7
    with_missing = create_reference_inputs(np.where(is_kept, RESPONSES, np.nan), np.where(is_kept, TIMES, np.nan))
    reduced = create_reference_inputs(columns=is_kept)
    assert compute_scores(name, with_missing) == pytest.approx(compute_scores(name, reduced), abs=1e-8)
    if (expected := compute_p_values(name, reduced)) is not None:
        assert compute_p_values(name, with_missing) == pytest.approx(expected, abs=1e-6)


def test_examinee_without_times_is_judged_on_scores_alone():
    times = TIMES.copy()
    times[4] = np.nan
    inputs = create_reference_inputs(times=times)
    for name in TOLERANCES.keys() - {"joint_fit", "l_st", "change_score"}:
        assert np.flatnonzero(np.isnan(compute_scores(name, inputs))).tolist() == [4], name
    assert compute_p_values("joint_fit", inputs)[4] == pytest.approx(special.ndtr(compute_scores("lz", inputs)[4]))
    assert compute_p_values("l_st", inputs)[4] == pytest.approx(special.ndtr(-compute_scores("l_s", inputs)[4]))


@pytest.mark.parametrize(("x", "df"), [(30.0, 29.0), (1500.0, 29.0), (5000.0, 1.0), (9000.0, 400.0)])
def test_log_chi_square_tail_matches_quadrature(x, df):
    a, z = df / 2, x / 2
    integral, _ = integrate.quad(lambda t: np.exp((a - 1) * np.log1p(t / z) - t), 0, np.inf)
    expected = (a - 1) * np.log(z) - z - special.gammaln(a) + np.log(integral)
    assert compute_log_chi_square_tail(np.array([x]), np.array([df])) == pytest.approx([expected], abs=1e-4)


def test_p_values_hold_their_level_with_missing_times(rng):
    exam = generate_exam(rng, n_examinees=6000, times=True, missing=0.2)
    inputs = create_inputs(
        exam.responses, exam.exam.fields["times"], np.arange(25) % 3 == 0, exam.items, exam.time_items
    )
    assert (compute_p_values("time_fit", inputs) < 0.05).mean() == pytest.approx(0.05, abs=0.009)
    assert (compute_scores("l_t", inputs) > special.ndtri(0.95)).mean() == pytest.approx(0.05, abs=0.009)
    # Their score parts are only asymptotic: aberrance flags .036 and .068.
    for name in ("joint_fit", "l_st"):
        assert (compute_p_values(name, inputs) < 0.05).mean() == pytest.approx(0.05, abs=0.025)


def test_robust_calibration_is_not_biased_by_cheaters(rng):
    exam = generate_exam(rng, n_examinees=3000, n_cheaters=750, n_exposed=7, times=True)
    inputs = create_inputs(exam.responses, exam.exam.fields["times"], exam.exposed)
    assert compute_scores("l_t", inputs)[~exam.cheater].mean() == pytest.approx(0, abs=0.08)
    inputs.item_parameters = "estimated"
    assert compute_scores("l_t", inputs)[~exam.cheater].mean() < -0.3


def test_time_model_is_not_fitted_to_a_few_examinees():
    with pytest.raises(InputError, match="needs 10 examinees with times, not 3"):
        compute_scores("time_fit", create_inputs(RESPONSES[:3], TIMES[:3], None))
