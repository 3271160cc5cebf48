import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from simstudy.cli import main

REFERENCE = Path(__file__).parent / "reference"


def read_reference(kind):
    tables = {path.stem: pd.read_csv(path) for path in (REFERENCE / kind).glob("*.csv")}
    x = np.array(tables["responses"].drop(columns="id"), float, order="F")
    return SimpleNamespace(directory=REFERENCE / kind, kind=kind, x=x, **tables)


@pytest.fixture
def binary():
    return read_reference("dichotomous")


@pytest.fixture
def graded():
    return read_reference("graded")


@pytest.fixture(params=["dichotomous", "graded"])
def reference(request):
    return read_reference(request.param)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """A run in this process writes all but its figures, which take seconds."""
    monkeypatch.setattr("simstudy.report.study.outputs._iter_drawings", lambda _: [])


@pytest.fixture
def spawn(tmp_path):
    """Start `python -m ...` as a process of its own, which the test's end kills."""
    started = []

    def start(*arguments, cwd=tmp_path):
        log = (tmp_path / f"process{len(started)}.log").open("w")
        process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], cwd=cwd, stdout=log, stderr=log)
        started.append((process, log))
        return process

    yield start
    for process, log in started:
        process.kill()
        process.wait()
        log.close()


@pytest.fixture
def browse():
    """Open a page in Chromium, and check that it fetched nothing, raised nothing and drew every image."""
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])

        def open_page(path):
            page, errors = browser.new_page(offline=True), []
            page.on("pageerror", lambda error: errors.append(error))
            page.on("request", lambda request: request.url.startswith(("file:", "data:")) or errors.append(request))
            page.goto(Path(path).resolve().as_uri())
            assert not errors
            assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
            return page

        yield open_page
        browser.close()
