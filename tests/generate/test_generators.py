import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy
from simstudy.core.overrides import format_arguments
from simstudy.generate.simulated import SimulatedExam
from simstudy.study.conditions import build_conditions
from simstudy.study.config import load_study, parse_overrides

PLUGIN = """
import numpy as np
import simstudy

def generate_exam(rng, n_examinees: int = 40, drift=1.0, weights=(1, 2)):
    if drift < 0:
        raise ValueError("drift must be positive")
    cheater = np.arange(n_examinees) < 4
    return simstudy.SimulatedExam(
        responses=rng.random((n_examinees, 6)) < 0.5,
        times=rng.lognormal(drift * ~cheater[:, None], 0.01, (n_examinees, 6)),
        groups=np.arange(n_examinees) // 4,
        cheater=cheater,
        exposed=[1, 0, 0, 0, 0, 0],
        pairs=[(0, 1), (3, 2)],
    )

def needs_size(rng, size):
    return np.zeros((size, 3))

def has_no_rng():
    pass

@simstudy.detector(tail="lower")
def duration(times):
    return times.sum(1)

@simstudy.detector(level="pair")
def agreement(responses, source_indices, target_indices):
    return responses[source_indices] @ responses[target_indices].T

@simstudy.detector(level="item")
def easiness(responses):
    return responses.mean(0)

@simstudy.detector(level="group")
def size(groups):
    return np.unique(groups, return_counts=True)[1]
"""
GENERATOR = "grid.generator=own.py:generate_exam"


@pytest.fixture(autouse=True)
def plugin_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(PLUGIN)


def build_grid(*arguments):
    return build_conditions(load_study(*parse_overrides(arguments)))


def test_the_signature_gives_the_keys_and_each_takes_a_list():
    conditions = build_grid(GENERATOR, "grid.drift=[0.5,2,2.0]", "grid.weights=[[1,2],[3,4]]")
    assert [condition.factors for condition in conditions] == [
        {"generator": "generate_exam", "n_examinees": 40, "drift": drift, "weights": weights}
        for drift in (0.5, 2.0)
        for weights in ("[1,2]", "[3,4]")
    ]
    for condition in conditions:
        exam = condition.draw_exam(1, 0)
        assert np.log(exam.exam.fields["times"][4:]).mean() == pytest.approx(condition.factors["drift"], abs=0.01)
        (replayed,) = build_grid(*shlex.split(format_arguments(condition.grid_arguments, "grid.")))
        assert replayed.name == condition.name


def test_an_edited_generator_makes_another_condition_with_the_same_stream():
    (before,) = build_grid(GENERATOR)
    Path("own.py").write_text(PLUGIN.replace("< 0.5", "< 0.6"))
    (after,) = build_grid(GENERATOR)
    assert before.name == after.name
    assert before.key != after.key


def test_an_object_as_a_value_gives_the_same_condition_in_every_process():
    def generate_exam(rng, link, unused=None):
        return simstudy.generate_exam(rng, n_examinees=10)

    distributions = [stats.norm(), stats.norm()]
    studies = [load_study(None, {"grid": {"generator": generate_exam, "link": link}}) for link in distributions]
    (first,), (second,) = map(build_conditions, studies)
    assert (first.key, first.factors["link"]) == (second.key, second.factors["link"])
    assert np.isnan(first.factors["unused"])


def test_a_cached_data_file_is_part_of_every_conditions_key():
    Path("own.py").write_text(
        PLUGIN + "CACHE = {}\ndef read(rng, shift=0):\n"
        "    if not CACHE:\n        CACHE['size'] = int(open('size.txt').read())\n"
        "    return generate_exam(rng, CACHE['size'])"
    )
    keys = []
    for size in ("10", "11", "10"):
        Path("size.txt").write_text(size)
        keys.append({condition.key for condition in build_grid("grid.generator=own.py:read", "grid.shift=[0,1]")})
    assert keys[0].isdisjoint(keys[1])
    assert keys[0] == keys[2]


def test_generators_are_compared_in_one_study():
    keys = (
        "grid.generator=[standard,own.py:generate_exam]",
        "grid.n_examinees=50",
        "grid.n_cheaters=0",
        "grid.drift=2",
    )
    rows = [
        [str(c.factors[name]) for name in ("generator", "n_examinees", "model", "drift")] for c in build_grid(*keys)
    ]
    assert rows == [["standard", "50", "3pl", "nan"], ["generate_exam", "50", "", "2.0"]]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_study_of_a_users_generator_measures_its_effect(n_jobs):
    grid = {"generator": "own.py:generate_exam", "drift": [0, 1]}
    results = simstudy.run(grid=grid, detectors="own.py:duration", replications=30, n_jobs=n_jobs)
    assert results["drift"].values.tolist() == [0, 1]
    assert results["auc"].mean("replication").values.ravel() == pytest.approx([0.5, 1], abs=0.1)


def test_simulate_writes_every_field_the_truth_and_scores_of_every_level(cli):
    detectors = "detectors=[own.py:duration,own.py:agreement,own.py:easiness,own.py:size]"
    assert cli("simulate", GENERATOR, detectors, "--out", "exam").status == 0
    tables = {path.stem: pd.read_csv(path) for path in Path("exam").glob("*.csv")}
    assert {name: table.shape for name, table in tables.items()} == {
        "responses": (40, 7),
        "times": (40, 7),
        "groups": (40, 2),
        "items": (6, 2),
        "truth": (40, 2),
        "true_pairs": (2, 2),
        "scores": (40, 2),
        "pair_scores": (780, 3),
        "item_scores": (6, 2),
        "group_scores": (10, 2),
    }
    assert tables["true_pairs"].values.tolist() == [["p01", "p02"], ["p04", "p03"]]
    assert tables["scores"]["duration"].to_numpy() == pytest.approx(tables["times"].iloc[:, 1:].sum(axis=1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (f"{GENERATOR} grid.drfit=2", "own.py:generate_exam: 'grid.drfit'. Did you mean 'grid.drift'?"),
        (f"{GENERATOR} +grid=smoke", "Unknown key of the generator own.py:generate_exam: 'grid.n_cheaters'"),
        (f"{GENERATOR} grid.drift=[1,-1]", "grid.drift=-1.0, .* raised ValueError: drift must be positive"),
        (f"{GENERATOR} grid.n_examinees=2.5", "grid.n_examinees must be a whole number"),
        (f"{GENERATOR} grid.n_examinees=4", "at least one must be honest"),
        (f"{GENERATOR} item_parameters=known", r"SimulatedExam\(items=...\)"),
        ("grid.generator=own.py:needs_size", "set grid.size"),
        ("grid.generator=own.py:needs_size grid.size=3", "must return a simstudy.SimulatedExam, not a ndarray"),
        ("grid.generator=own.py:has_no_rng", "must take rng"),
    ],
)
def test_a_faulty_generator_is_refused_before_any_work(arguments, message):
    with pytest.raises(simstudy.InputError, match=message):
        build_grid(*arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"responses": [1, 0, 1]}, "must be examinees × items"),
        ({"responses": [[1, 0], [0.5, 1]]}, r"responses\[1, 0\] must be a whole number"),
        ({"cheaters": [0, 1, 0]}, "Did you mean 'cheater'"),
        ({"cheater": [2]}, "cheater must be 3 numbers or booleans"),
        ({"cheater": [0, 1, 2]}, r"cheater\[2\] must be true or false"),
        ({"exposed": [0, 1, 0]}, "exposed must be 2"),
        ({"pairs": [(0, 3)]}, "two different indices from 0 to 2"),
        ({"pairs": np.eye(3, dtype=bool)}, "two integers in each row"),
        ({"times": np.ones((2, 3))}, r"times must have the shape \(3, 2\)"),
        ({"administered": np.eye(3, 2)}, "NaN wherever administered is false"),
        ({"items": pd.DataFrame({"a": [1], "b": [0]})}, "a row for each of 2 items"),
        ({"responses": 2 * np.eye(3, 2), "model": "2pl"}, "needs responses of 0 and 1"),
        ({"item_names": ["a", "a"]}, "2 different names"),
    ],
)
def test_a_simulated_exam_is_validated(arguments, message):
    with pytest.raises(simstudy.InputError, match=message):
        SimulatedExam(**{"responses": np.eye(3, 2)} | arguments)


def test_a_simulated_exam_copies_its_arrays_and_reads_tables():
    responses = pd.DataFrame(np.eye(3, 2), columns=["x", "y"])
    exam = SimulatedExam(responses, items=pd.DataFrame({"a": [1, 2], "b": [0.5, -1]}))
    responses.iloc[0, 0] = 0
    assert (exam.exam.item_names, exam.responses[0, 0], exam.responses.flags.writeable) == (["x", "y"], 1, False)
    assert exam.items.b[:, 0].tolist() == [0.5, -1]
