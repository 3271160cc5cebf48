"""Options with a key, and the fields that further files give."""

import numpy as np
import pandas as pd
import pytest

from simstudy import InputError
from simstudy.data.reader import read_exam

ITEM_NAMES = [f"q{j}" for j in range(16)]
IDS = [f"p{i}" for i in range(100)]


@pytest.fixture
def numbers(rng):
    return rng.integers(0, 4, (100, 16))


def label_options(numbers, labels="ABCD"):
    labels = np.array(list(labels), object)
    key = pd.DataFrame({"item": ITEM_NAMES, "key": labels[np.arange(16) % 4]})
    return pd.DataFrame(labels[numbers], pd.Index(IDS, name="id"), ITEM_NAMES), key


@pytest.mark.parametrize("labels", ["ABCD", [1, 2, 3, 4], [0, 1, 2, 3], ["Cl", "K", "NA", "None"]])
def test_a_key_gives_scores_options_and_key(numbers, labels, tmp_path):
    options, key = label_options(numbers, labels)
    options.to_csv(tmp_path / "options.csv")
    key.to_csv(tmp_path / "key.csv", index=False)
    for sources in (options.infer_objects(), key), (tmp_path / "options.csv", tmp_path / "key.csv"):
        fields = read_exam(sources[0], key=sources[1]).exam.fields
        assert fields["key"].tolist() == [0, 1, 2, 3] * 4
        assert np.array_equal(fields["options"], numbers)
        assert np.array_equal(fields["responses"], numbers == fields["key"])


@pytest.mark.parametrize(("labels", "code"), [("ABCD", "NR"), ("ABCD", "omit"), ("ABCD", "X"), ("1234", "9")])
@pytest.mark.parametrize("row_count", [1, 40])
def test_a_code_that_is_no_option_is_refused_until_it_is_declared(numbers, labels, code, row_count):
    options, key = label_options(numbers, labels)
    options.iloc[:row_count, 8:] = code
    with pytest.raises(InputError, match=f"column 'q8': '{code}'.*--missing-codes {code}"):
        read_exam(options, key=key)
    responses = read_exam(options, key=key, missing_codes=[code.lower()]).exam.responses
    assert np.array_equal(np.isnan(responses), options == code)


def test_distractors_that_are_never_the_key_are_wrong_answers(numbers):
    numbers[:20, 3] = 4
    options, key = label_options(numbers, "ABCDE")
    texts = options + options.columns
    for exam in read_exam(options, key=key).exam, read_exam(texts, key=key.assign(key=key["key"] + key["item"])).exam:
        assert np.array_equal(exam.responses, numbers == np.arange(16) % 4)


def test_either_of_two_options_may_be_right(numbers):
    options, key = label_options(numbers)
    key.loc[0, "key"] = "A | c"
    assert np.array_equal(read_exam(options, key=key).exam.responses[:, 0], numbers[:, 0] % 2 == 0)


def test_the_key_as_a_row_is_refused(numbers):
    options, key = label_options(numbers)
    options.loc["KEY"] = key["key"].tolist()
    with pytest.raises(InputError, match="row 101: 'KEY' seems to be the key"):
        read_exam(options, key=key)


def test_a_column_without_a_key_is_skipped_only_if_it_holds_no_options(numbers):
    options, key = label_options(numbers, "1234")
    file = read_exam(options.assign(centre=np.arange(100) % 40), key=key)
    assert (file.exam.item_names, "centre" in file.notes[0]) == (ITEM_NAMES, True)
    with pytest.raises(InputError, match="no key for q15"):
        read_exam(options, key=key[:15])


def test_further_fields_are_matched_by_id_and_item_name(numbers, rng):
    options, key = label_options(numbers)
    seconds = rng.integers(0, 60, numbers.shape)
    times = pd.DataFrame(seconds, options.index, ITEM_NAMES).assign(pilot=1)
    groups = pd.DataFrame({"id": [*IDS, "absent"], "Group": [f"0{i % 3}" for i in range(101)]})
    fields = read_exam(
        options,
        key=key,
        missing_codes=[9],
        times=times.iloc[::-1, ::-1],
        initial_options=label_options(3 - numbers)[0].iloc[::-1, ::-1],
        groups=groups[::-1],
    ).exam.fields
    np.testing.assert_array_equal(fields["times"], np.where(seconds == 0, np.nan, seconds))
    assert np.array_equal(fields["initial_options"], 3 - numbers)
    assert fields["groups"].tolist() == groups["Group"][:100].tolist()
    assert not any(values.flags.writeable for values in fields.values())


def test_arrays_are_matched_by_position(numbers):
    fields = read_exam(numbers > 1, times=numbers + 0.5, groups=["a", "b"] * 50).exam.fields
    assert np.array_equal(fields["times"], numbers + 0.5)
    assert fields["groups"].tolist() == ["a", "b"] * 50


@pytest.mark.parametrize(
    ("create_options", "message"),
    [
        (lambda table: {"times": table[1:]}, "times has no row for the id p0"),
        (lambda table: {"times": table.drop(columns="q3")}, "times has no column q3"),
        (lambda table: {"times": table.assign(q2=-1)}, "row 1, column 'q2': '-1' is not a finite number ≥ 0"),
        (lambda table: {"times": table.to_numpy()[1:]}, "99 rows and no ids"),
        (lambda table: {"times": table.reset_index(drop=True)}, "times has no column 'id'"),
        (lambda table: {"initial_options": table}, "with --key"),
        (lambda table: {"groups": table.assign(group="")}, "column 'group': '' is empty"),
        (lambda table: {"tims": table}, "Did you mean 'times'"),
        (lambda table: {"min_score": "one"}, "min_score must be a number"),
    ],
)
def test_faults_in_further_fields_are_named(numbers, create_options, message):
    table = pd.DataFrame(numbers % 2, pd.Index(IDS, name="id"), ITEM_NAMES)
    with pytest.raises(InputError, match=message):
        read_exam(table, **create_options(table))


def test_accents_match_however_they_are_encoded():
    responses = pd.DataFrame({"id": ["Zo\u00eb", "Ann"], "q1": [0, 1], "q2": [1, 1]})
    groups = pd.DataFrame({"id": ["Ann", "Zoe\u0308"], "group": ["S\u00fcd", "Su\u0308d"]})
    assert read_exam(responses, groups=groups).exam.fields["groups"].tolist() == ["Süd", "Süd"]


def test_a_reordered_dataframe_is_matched_by_its_index(numbers):
    times = pd.DataFrame(numbers + 0.5, columns=ITEM_NAMES)
    assert np.array_equal(read_exam((times > 2)[::-1], times=times).exam.fields["times"], times[::-1])
