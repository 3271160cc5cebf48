import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import simstudy
from simstudy.generate.delivery import compute_information
from simstudy.generate.exams import generate_exam
from simstudy.models.irt.items import Items

ADAPTIVE = {"delivery": "adaptive", "items": "random", "n_items": 300, "test_length": 30}


def compute_probability(items, theta):
    return items.c + (1 - items.c) * expit(items.a * (np.asarray(theta)[..., None] - items.b[:, 0]))


def compute_3pl_information(items, theta):
    p = compute_probability(items, theta)
    return items.a**2 * (1 - p) / p * ((p - items.c) / (1 - items.c)) ** 2


def estimate_ability(items, responses):
    nodes = np.linspace(-4, 4, 41)
    p = compute_probability(items, nodes)
    posterior = np.exp((responses == 1) @ np.log(p).T + (responses == 0) @ np.log(1 - p).T - nodes**2 / 2)
    return posterior @ nodes / posterior.sum(-1)


def test_information_matches_the_closed_form():
    items, theta = Items.from_difficulties([0.8, 2.5], [-1, 1], [0.2, 0]), np.linspace(-4, 4, 9)
    assert pytest.approx(compute_3pl_information(items, theta), rel=1e-4) == compute_information(items, theta).T


def test_routing_matches_a_plain_implementation_and_follows_recalled_answers(rng):
    exam = generate_exam(rng, **ADAPTIVE, n_examinees=60, n_candidates=1, n_cheaters=30, n_exposed=150, missing=0.05)
    for responses, administered in zip(exam.responses, exam.exam.fields["administered"], strict=True):
        shown = np.zeros(300, bool)
        for _ in range(30):
            ability = estimate_ability(exam.items, np.where(shown, responses, np.nan)).round(1)
            shown[np.where(shown, -1, compute_3pl_information(exam.items, ability)).argmax()] = True
        assert shown.tolist() == administered.tolist()
    assert np.nanmin(exam.responses[exam.cheater][:, exam.exposed]) == 1


def test_the_first_item_is_one_of_the_candidates_with_equal_probability(rng):
    exam = generate_exam(rng, **ADAPTIVE | {"test_length": 2}, n_examinees=5000, missing=0.99, n_candidates=4)
    order = np.argsort(-compute_3pl_information(exam.items, 0))
    # With no answer the estimate stays at 0, so the second item is one of the four best that remain.
    expected = [1 / 4 + 3 / 4 / 4] * 4 + [1 / 4]
    assert exam.exam.fields["administered"].mean(0)[order[:5]] == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize("model", ["3pl", "graded", "gpcm"])
def test_no_item_exceeds_the_maximum_exposure_rate(rng, model):
    keys = ADAPTIVE | {"n_items": 130, "model": model, "max_exposure_rate": 0.3}
    exam = generate_exam(rng, **keys)
    administered = exam.exam.fields["administered"]
    assert (administered.sum(1) == 30).all()
    assert (np.isnan(exam.responses) != administered).all()
    assert administered.sum(0).max() == 300


def test_an_adaptive_test_measures_better_than_a_linear_one(rng):
    errors = {}
    for delivery in ("adaptive", "linear"):
        exam = generate_exam(rng, **ADAPTIVE | {"delivery": delivery})
        errors[delivery] = (estimate_ability(exam.items, exam.responses) - exam.theta).std()
    assert errors["adaptive"] < 0.8 * errors["linear"] < 0.32


def test_the_most_administered_items_leak(rng):
    exam = generate_exam(rng, **ADAPTIVE, n_cheaters=10, n_exposed=20, exposure="most_administered")
    rates = exam.exam.fields["administered"][~exam.cheater].mean(0)
    assert rates[exam.exposed].sum() == pytest.approx(np.sort(rates)[-20:].sum(), rel=0.02)


def test_known_parameters_keep_the_type_1_error_on_an_adaptive_test():
    grid = ADAPTIVE | {"test_length": 40, "n_examinees": 4000, "n_cheaters": 0, "n_false_listed": 100}
    exam = simstudy.simulate(grid=grid, detectors=["lz_star", "l_s"], item_parameters="known")
    responses = exam.responses.iloc[:, 1:].to_numpy(float, na_value=np.nan)
    p = compute_probability(Items.from_difficulties(*exam.items[["a", "b", "c"]].to_numpy().T), exam.truth["theta"])
    weights = np.where(np.isnan(responses), np.nan, np.log(p / (1 - p)))
    true_lz = np.nansum((responses - p) * weights, 1) / np.sqrt(np.nansum(weights**2 * p * (1 - p), 1))
    critical_value = stats.norm.ppf(0.95)
    assert (true_lz < -critical_value).mean() == pytest.approx(0.05, abs=0.015)
    assert (exam.scores["l_s"] > critical_value).mean() == pytest.approx(0.05, abs=0.015)
    # The items follow the error of the ability estimate, which Snijders's correction does not allow for.
    assert 0.005 < (exam.scores["lz_star"] < -critical_value).mean() < 0.05


def test_forms_share_only_their_anchors_and_follow_the_curves(rng):
    keys = {"delivery": "forms", "items": "random", "test_length": 10, "n_forms": 3, "n_anchors": 4}
    exam = generate_exam(rng, **keys, n_examinees=30_000, n_cheaters=9000, n_exposed=4, exposure="most_administered")
    administered = exam.exam.fields["administered"]
    forms, counts = np.unique(administered, axis=0, return_counts=True)
    assert (counts.tolist(), forms.sum(1).tolist()) == ([10_000] * 3, [10] * 3)
    assert sorted(forms.sum(0)) == [1] * 18 + [3] * 4
    assert exam.exposed.tolist() == forms.all(0).tolist()
    assert (np.isnan(exam.responses) != administered).all()
    expected = np.where(np.outer(exam.cheater, exam.exposed), 1, compute_probability(exam.items, exam.theta))
    for rows in (exam.cheater, ~exam.cheater):
        assert np.nanmean((exam.responses - expected)[rows], 0) == pytest.approx(0, abs=0.03)


def test_forms_use_as_much_of_the_bank_as_they_can(rng):
    administered = generate_exam(rng, delivery="forms", n_forms=3).exam.fields["administered"]
    assert (administered.shape[1], set(administered.sum(1))) == (5 + 3 * 6, {5 + 6})


def test_a_shorter_linear_test_spans_the_bank():
    whole, short = (simstudy.simulate(grid={"n_cheaters": 0, "test_length": length}).items for length in (None, 5))
    assert short.values.tolist() == whole.iloc[[2, 7, 12, 17, 22]].values.tolist()
