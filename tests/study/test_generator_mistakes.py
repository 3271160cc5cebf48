"""Generators and detectors as users first write them."""

import numpy as np
import pytest

import simstudy


def total(responses):
    return responses.sum(1)


def generate_exam(rng, share=0.1):
    cheater = rng.random(100) < share
    return simstudy.SimulatedExam(responses=rng.random((100, 8)) < 0.5 + 0.4 * cheater[:, None], cheater=cheater)


def run_study(generator, **grid):
    return simstudy.run(grid={"generator": generator, **grid}, detectors=[total], replications=20, n_jobs=1)


def test_a_condition_with_cheaters_in_only_some_exams_is_not_a_null_condition():
    shares = [0.001, 0.002, 0.003]
    results = run_study(generate_exam, share=[0, *shares])
    assert not results["has_cheaters"].values[1:].all()  # the trial exam had none
    table = simstudy.build_table(results, measure="auc")
    expected = results["auc"].mean("replication").dropna("condition")
    assert table.data["share"].tolist() == expected["share"].values.tolist()
    assert table.data["estimate"].to_numpy() == pytest.approx(expected.values.ravel())
    assert f"{4 - len(expected)} with no cheaters" in simstudy.describe_methods(results)


def test_a_generator_that_ignores_rng_is_refused():
    with pytest.raises(simstudy.InputError, match="two different exams for the same rng"):
        run_study(lambda rng: generate_exam(np.random.default_rng()))


def test_a_generators_error_names_the_replication():
    def fail_rarely(rng):
        if rng.random() > 0.8:
            raise ValueError("singular matrix")
        return generate_exam(rng)

    with pytest.raises(simstudy.InputError, match=r"In replication \d+: .* singular matrix"):
        run_study(fail_rarely)


def test_list_recall_without_exposed_items_is_refused():
    with pytest.raises(simstudy.InputError, match="list_recall has no effect"):
        run_study(generate_exam, list_recall=[0.5, 1])


def test_run_says_why_a_rate_has_no_row(capsys):
    simstudy.run(grid={"generator": generate_exam}, detectors=[total, "l_s"], alphas=0.001, replications=2, n_jobs=1)
    notices = capsys.readouterr().err
    assert "l_s is not applicable" in notices
    assert "matched at alpha=0.001 has no row for total" in notices


def test_a_roc_curve_starts_at_one_honest_unit():
    x, y = simstudy.plot_roc(run_study(generate_exam)).axes[0].lines[0].get_data()
    assert x[~np.isnan(y)].min() == 0.02  # about 90 are honest, so 0.01 is less than one


def test_a_table_names_the_factors_that_it_averages():
    results = run_study(generate_exam, share=[0.1, 0.2])
    assert "Averaged over share" in simstudy.build_table(results, rows="detector").to_markdown()
    assert "Averaged" not in simstudy.build_table(results, rows="share").to_markdown()


@pytest.mark.parametrize(("level", "label", "table"), [("person", "id", "scores"), ("item", "item", "item_scores")])
def test_a_detector_may_have_the_name_of_its_units_column(level, label, table):
    @simstudy.detector(level=level)
    def mean(responses):
        return responses.mean(int(level == "person"))

    exam = simstudy.simulate(grid={"generator": generate_exam}, detectors=[{"name": mean, "label": label}])
    assert list(getattr(exam, table)) == [label, f"{label}_score"]
