import pytest

from simstudy.report.study.outputs import StudyOutput


@pytest.fixture
def skip_report(monkeypatch):
    """A run with `out` stores its results but draws nothing, which saves seconds."""
    monkeypatch.setattr(StudyOutput, "write", lambda *_: [])
