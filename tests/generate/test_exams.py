import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

import simstudy
from simstudy.generate.behaviours import SHIPPED_BEHAVIOURS
from simstudy.generate.exams import generate_exam


def draw_exam(**grid):
    exam = simstudy.simulate(grid={"n_examinees": 20_000, "n_cheaters": 10_000, "n_exposed": 7} | grid)
    responses, cheater = (
        exam.responses.drop(columns="id").to_numpy(float, na_value=np.nan),
        exam.truth["cheater"].to_numpy() == 1,
    )
    return exam, responses, cheater


def compute_honest_probability(exam):
    a, b, c = exam.items[["a", "b", "c"]].to_numpy().T
    return c + (1 - c) * expit(a * (exam.truth[["theta"]].to_numpy() - b))


def test_honest_answers_follow_the_curves_and_cheaters_recall():
    exam, responses, cheater = draw_exam(success=0.6)
    p = compute_honest_probability(exam)
    p += (1 - p) * 0.6 * np.outer(cheater, exam.items["exposed"])
    for rows in (cheater, ~cheater):
        assert (responses - p)[rows].mean(0) == pytest.approx(0, abs=0.02)
    assert set(exam.items.nlargest(7, "b").index) == set(np.flatnonzero(exam.items["exposed"]))
    assert exam.truth["theta"][cheater].agg(["mean", "std"]).tolist() == pytest.approx([-1, 0.5], abs=0.02)


def test_graded_answers_follow_the_curves():
    exam, responses, _ = draw_exam(model="graded", n_cheaters=0)
    for k in range(1, 5):
        p = expit(exam.items["a"].to_numpy() * (exam.truth[["theta"]].to_numpy() - exam.items[f"b{k}"].to_numpy()))
        assert ((responses >= k) - p).mean(0) == pytest.approx(0, abs=0.015)


@pytest.mark.parametrize("items", ["thesis", "random"])
def test_partial_credit_answers_follow_the_curves(items):
    exam, responses, cheater = draw_exam(model="gpcm", items=items)
    steps = exam.items[["a"]].to_numpy() * (
        exam.truth["theta"].to_numpy()[:, None, None] - exam.items.filter(regex=r"b\d").values
    )
    p = softmax(np.insert(steps.cumsum(2), 0, 0, axis=2), axis=2)
    assert ((responses[..., None] == np.arange(5)) - p)[~cheater].mean(0) == pytest.approx(0, abs=0.02)
    assert (responses[cheater][:, exam.items["exposed"] == 1] == 4).all()


@pytest.mark.parametrize(
    ("ability", "distribution"),
    [("normal", stats.norm()), ("uniform", stats.uniform(-2, 4)), ("skewed", stats.chi2(8, -2, 0.25))],
)
def test_ability_distributions(ability, distribution):
    assert stats.kstest(draw_exam(ability=ability, n_cheaters=0)[0].truth["theta"], distribution.cdf).pvalue > 0.001


def test_testlets_tie_consecutive_items_and_missing_is_its_share():
    exam, responses, _ = draw_exam(n_cheaters=0, testlet_size=5, testlet_sd=1, missing=0.1)
    r, block = pd.DataFrame(responses - compute_honest_probability(exam)).corr().to_numpy(), np.arange(25) // 5
    assert r[block[:, None] == block].min() > 0.02
    assert abs(r[block[:, None] != block].mean()) < 0.03
    assert np.isnan(responses).mean() == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sleeping", lambda p, b, theta: np.where(b <= -0.5, p / 2, p)),
        ("guessing", lambda p, b, theta: np.where(b >= 0, 0.25, p)),
        ("copying", lambda p, b, theta: np.where(b >= 1, expit(3 - b), p)),
        ("plodding", lambda p, b, theta: (theta >= b) * (np.arange(17) < 10)),
        ("misalignment", lambda p, b, theta: np.where(np.arange(17) >= 8, 0.25, p)),
        ("creativity", lambda p, b, theta: np.where(b <= -1.5, 0, p)),
        ("subability", lambda p, b, theta: np.where(b <= -0.5, expit(theta - 3 - b), p)),
        ("careless", lambda p, b, theta: np.where(b <= -0.5, 0.5, p)),
        ("random", lambda p, b, theta: 0.25),
    ],
)
def test_behaviours(name, expected):
    exam, responses, cheater = draw_exam(behaviour=name, model="rasch", items="even", n_items=17)
    p = expected(compute_honest_probability(exam), exam.items["b"].to_numpy(), exam.truth[["theta"]].to_numpy())
    assert (responses - p)[cheater].mean(0) == pytest.approx(0, abs=0.02)
    assert not exam.items["exposed"].any()


@pytest.mark.parametrize("model", ["graded", "gpcm"])
@pytest.mark.parametrize("name", [name for name in SHIPPED_BEHAVIOURS if name != "tampering"])  # it needs options
def test_behaviours_give_valid_graded_scores(name, model):
    assert set(np.unique(draw_exam(behaviour=name, model=model, n_examinees=200, n_cheaters=100)[1])) == {0, 1, 2, 3, 4}


def test_a_partial_credit_bank_may_have_unordered_steps(tmp_path):
    (bank := tmp_path / "bank.csv").write_text("item,a,b1,b2\nq1,1,1,-1\nq2,1,0,0\n")
    _, responses, _ = draw_exam(model="gpcm", items=bank, ability=0, n_cheaters=0)
    assert np.bincount(responses[:, 0].astype(int)) / len(responses) == pytest.approx(softmax([0, -1, 0]), abs=0.012)


@pytest.mark.parametrize("model", ["graded", "gpcm"])
def test_an_infinitely_able_source_gives_full_credit(rng, model):
    behaviour = {"name": "copying", "parameters": {"b_min": -np.inf, "source": np.inf}}
    exam = generate_exam(rng, model=model, behaviour=behaviour, n_cheaters=20)
    assert (exam.responses[exam.cheater] == 4).all()


def test_a_users_behaviour_takes_parameters_and_is_checked():
    def give_up(responses, after):
        responses[:, after:] = 0
        return responses

    exam, responses, cheater = draw_exam(behaviour={"name": give_up, "parameters": {"after": 20, "ability": [1, 2]}})
    assert not responses[cheater, 20:].any()
    assert exam.truth["theta"][cheater].between(1, 2).all()
    with pytest.raises(simstudy.InputError, match="must return whole item scores"):
        draw_exam(behaviour=lambda responses: responses + 0.5)


def test_karabatsos_cheaters_are_right_on_the_hard_items():
    cheating = {"name": "copying", "parameters": {"ability": [-2, -0.5], "b_min": 1.5, "source": np.inf}}
    exam = simstudy.simulate("karabatsos", grid={"behaviour": cheating, "n_items": 17, "share": 0.1})
    assert exam.responses[exam.truth["cheater"] == 1].iloc[:, -3:].all(axis=None)


def test_a_fixed_ability_is_that_of_the_honest_only():
    exam, _, cheater = draw_exam(ability=1.5)
    assert (exam.truth["theta"][~cheater] == 1.5).all()
    assert exam.truth["theta"][cheater].mean() == pytest.approx(-1, abs=0.02)


def test_each_ring_recalls_only_its_own_items():
    exam, responses, _ = draw_exam(n_rings=3, n_exposed=4)
    ring, residuals = exam.truth["ring"].to_numpy(), responses - compute_honest_probability(exam)
    assert np.bincount(ring).tolist() == [10_000, 3334, 3333, 3333]
    recalled = np.array([responses[ring == number].all(0) for number in (1, 2, 3)])
    assert recalled.sum(1).tolist() == [4, 4, 4]
    assert set(np.flatnonzero(recalled.any(0))) == set(exam.items.nlargest(12, "b").index)
    assert recalled.sum(0).tolist() == exam.items["exposed"].tolist()
    for number, own in enumerate(recalled, 1):
        z = stats.ttest_1samp(residuals[ring == number][:, ~own], 0).statistic
        assert stats.chi2(len(z)).sf(z @ z) > 0.001


def test_true_pairs_are_within_a_ring(rng):
    exam = generate_exam(rng, n_cheaters=7, n_rings=2)
    assert len({*map(tuple, exam.pairs)}) == 4 * 3 + 3 * 2
    assert exam.cheater[exam.pairs].all()
    assert (exam.ring[exam.pairs[:, 0]] == exam.ring[exam.pairs[:, 1]]).all()


@pytest.mark.parametrize(("limit", "expected"), [(None, [20, 20, 5]), (10, [10, 10, 10, 10, 5])])
def test_cheaters_occupy_the_fewest_groups(rng, limit, expected):
    exam = generate_exam(rng, n_examinees=210, n_cheaters=45, group_size=20, cheaters_per_group=limit)
    groups = pd.Series(exam.exam.fields["groups"])
    assert groups.value_counts().tolist() == [20] * 10 + [10]
    assert groups[exam.cheater].value_counts().tolist() == expected


@pytest.mark.parametrize(
    ("keys", "is_described"),
    [
        ({}, True),
        ({"testlet_size": 5, "testlet_sd": 1, "missing": 0.1, "ability": 0}, True),
        ({"delivery": "forms", "test_length": 15}, True),
        ({"delivery": "forms", "test_length": 15, "testlet_size": 5, "testlet_sd": 1}, False),
        ({"behaviour": lambda responses, exposed: np.where(exposed, 0, responses)}, False),
        ({"n_rings": 2}, False),
        ({"list_recall": 0.5}, False),
        ({"n_multipart": 2}, False),
        ({"stop_share": 0.1}, False),
        ({"second_share": 0.2}, False),
        ({"subgroup_share": 0.2}, False),
    ],
)
def test_the_oracle_applies_only_where_the_population_describes_the_data(keys, is_described):
    exam = simstudy.simulate(grid={"n_examinees": 100, "n_cheaters": 10, "n_exposed": 5} | keys, detectors="oracle")
    assert ("oracle" in exam.scores) == is_described
