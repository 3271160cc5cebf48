"""What the examples in docstrings may assume."""

import numpy as np
import pandas as pd
import pytest

import simstudy


@pytest.fixture(autouse=True)
def prepare_doctest(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace.update(np=np, pd=pd, simstudy=simstudy)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
