from pathlib import Path

import pytest

import simstudy
from simstudy.detectors import get_shipped_detectors

SOURCE = """
import numpy as np
import simstudy
from scipy import stats

def constant_p(responses):
    return np.full(len(responses), 1e-9)

@simstudy.detector({traits})
def statistic(responses, compromised_items, rng, {arguments}):
    {body}
"""
SUBSCORE = "return responses[:, compromised_items].sum(1)"
PAIR = 'level="pair"'
AGREEMENT = "scores = (responses[source_indices, None] == responses[target_indices]).mean(2)"


@pytest.mark.parametrize("name", get_shipped_detectors())
def test_shipped_detectors_satisfy_the_contract(name):
    result = simstudy.check(name)
    assert result.passed, str(result)


@pytest.mark.parametrize(
    ("traits", "body", "expected"),
    [
        ("", SUBSCORE, None),
        ("null=stats.norm()", "return rng.normal(size=len(responses))", None),
        ("null=stats.poisson(0.3)", "return rng.poisson(0.3, len(responses))", None),
        ("", "return responses.sum(0)", "shape"),
        ("", "return np.where(responses[:, 0], np.inf, 0)", "finite values"),
        ("", "return np.ones(len(responses))", "not constant"),
        ("", f"responses -= 1; {SUBSCORE}", "input left alone"),
        ("", "return np.random.random(len(responses))", "repeatable"),
        ("", "return np.arange(len(responses))", "independent of row order"),
        ('tail="lower"', SUBSCORE, "tail the right way round"),
        ("null=stats.norm()", SUBSCORE, "null distribution"),
        ("null=stats.norm()", "return rng.normal(0, 0.1, len(responses))", "null distribution"),
        ("p_values=constant_p, calibrated=True", SUBSCORE, "calibrated p-values"),
        ('level="item"', "return compromised_items + responses.mean(0)", None),
        ('level="item"', "return responses.mean(1)", "shape"),
        ('level="item", tail="lower"', "return compromised_items", "tail the right way round"),
        (PAIR, f"{AGREEMENT}; return scores", None),
        (PAIR, f"{AGREEMENT}; return scores.T", "independent of blocks"),
        (PAIR, f"{AGREEMENT}; return scores - scores.mean()", "independent of blocks"),
        (PAIR, f"{AGREEMENT}; return scores + responses[target_indices].mean(1)", "symmetric"),
        (f"{PAIR}, directed=True", f"{AGREEMENT}; return scores + responses[target_indices].mean(1)", None),
        (PAIR, f"{AGREEMENT}; return -scores", "tail the right way round"),
    ],
)
def test_check_names_the_property_that_fails(cli, traits, body, expected):
    arguments = "source_indices, target_indices" * (PAIR in traits)
    Path("mine.py").write_text(SOURCE.format(traits=traits, arguments=arguments, body=body))
    result = cli("check", "mine.py:statistic")
    assert result.status == (2 if expected else 0)
    assert (f"FAIL  {expected}" if expected else "ms per data set") in result.out


@pytest.mark.parametrize(
    ("traits", "arguments", "message"),
    [
        ('level="pairs"', "", "Did you mean 'pair'?"),
        ("directed=True", "", 'needs level="pair"'),
        (PAIR, "source_indices", "must take target_indices"),
        ("", "source_indices, target_indices", 'declare it with @simstudy.detector(level="pair")'),
        ("", "time", "Did you mean 'times'?"),
    ],
)
def test_an_invalid_declaration_is_refused(cli, traits, arguments, message):
    Path("mine.py").write_text(SOURCE.format(traits=traits, arguments=arguments, body=SUBSCORE))
    result = cli("check", "mine.py:statistic")
    assert result.status == 2
    assert message in result.err
