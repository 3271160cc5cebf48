"""A fingerprint changes with all that a plug-in depends on, and with nothing else."""

import sys

import pytest

import simstudy
from simstudy.detectors import load_detectors
from simstudy.plugins.fingerprint import fingerprint

HELPER = "def helper(x):\n    return x * VALUE\n"
DETECT = "def detect(responses):\n    return "
# The source of mine.py, in which, as in aid.py and weights.txt, VALUE stands for the number that is edited.
DEPENDENCIES = {
    "vectorize": f"import numpy\n{HELPER}apply = numpy.vectorize(helper)\n{DETECT}apply(responses)",
    "namespace": f"import types\n{HELPER}tools = types.SimpleNamespace(f=helper)\n{DETECT}tools.f(responses)",
    "getattr": f"import aid\n{DETECT}getattr(aid, 'hel' + 'per')(responses)",
    "globals": f"{HELPER}{DETECT}globals()['hel' + 'per'](responses)",
    "sys.modules": f"import sys\n{HELPER}{DETECT}getattr(sys.modules[__name__], 'hel' + 'per')(responses)",
    "slots": (
        f"import dataclasses\n{HELPER}@dataclasses.dataclass(slots=True)\nclass Tools:\n    f: object\n"
        f"tools = Tools(helper)\n{DETECT}tools.f(responses)"
    ),
    "cache": f"import functools\n@functools.cache\n{HELPER}{DETECT}helper(1) * responses",
    "local import": "def detect(responses):\n    from aid import helper\n    return helper(responses)",
    "lazy import": f"lazy from aid import helper\n{DETECT}helper(responses)",
    "open file": f"weights = open('weights.txt')\n{DETECT}weights.read()",
    "native reader": f"import xarray\n{DETECT}xarray.load_dataset('weights.nc')",
}


@pytest.fixture
def fingerprint_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def compute(source, value):
        files = {"mine.py": source, "aid.py": HELPER, "weights.txt": "VALUE", "weights.nc": "VALUE"}
        for name, text in files.items():
            (tmp_path / name).write_text(text.replace("VALUE", str(value)))
        (detector,) = load_detectors(["mine.py:detect"])
        return fingerprint(detector.function, detector.parameters)

    yield compute
    sys.modules.pop("aid", None)


@pytest.mark.parametrize("source", DEPENDENCIES.values(), ids=DEPENDENCIES)
def test_any_dependency_changes_the_fingerprint(fingerprint_file, source):
    first, repeated, edited, restored = (fingerprint_file(source, value) for value in (2, 2, 3, 2))
    assert first == repeated == restored != edited


@pytest.mark.parametrize("name", list(DEPENDENCIES)[:-2])
def test_a_worker_runs_the_edited_code(fingerprint_file, name):
    source = DEPENDENCIES[name] + "\ndef total(responses):\n    return detect(responses).sum(1)"
    aucs = []
    for value in ("+1", "-1"):
        fingerprint_file(source, value)
        aucs.append(simstudy.run("smoke", detectors=["mine.py:total"], replications=1, n_jobs=1)["auc"].values[1])
    assert aucs[0] + aucs[1] == pytest.approx(1)


@pytest.mark.parametrize(
    "addition",
    [
        "# VALUE",
        "def other(responses):\n    return VALUE",
        "UNUSED = VALUE",
        "if __name__ == '__main__':\n    f(VALUE)",
    ],
)
def test_unrelated_code_does_not(fingerprint_file, addition):
    source = f"{DETECT}responses.sum(1)\n"
    assert fingerprint_file(f"{addition}\n{source}", 2) == fingerprint_file(source, 2)


@pytest.mark.parametrize("name", ["vectorize", "namespace", "globals", "slots", "cache"])
def test_a_notebook_function_is_hashed_by_value(name):
    def compute(value):
        exec(DEPENDENCIES[name].replace("VALUE", str(value)), namespace := {"__name__": "__main__"})
        return fingerprint(namespace["detect"], {})

    assert compute(2) == compute(2) != compute(3)


def test_closures_and_parameters_count():
    def create_detector(sign):
        return lambda responses, weight=1: sign * weight * responses.sum(1)

    cases = (1, {}), (1, {}), (-1, {}), (1, {"weight": 2})
    assert len({fingerprint(create_detector(sign), parameters) for sign, parameters in cases}) == 3
