"""Set up .venv in the checkout, with nothing but Python 3.15."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def run_program(program, *arguments):
    """Run a program of the environment in the checkout, and stop if it fails."""
    if status := subprocess.call([BIN / program, *arguments], cwd=ROOT):
        sys.exit(status)


def install_requirements(*requirements):
    """Install into .venv, unless that was done for this pyproject.toml."""
    if sys.hexversion < 0x030F0000:
        sys.exit(f"simstudy needs Python 3.15; this is {sys.version.split()[0]}.")
    specification = (ROOT / "pyproject.toml").read_bytes() + repr((ROOT, requirements)).encode()
    marker = VENV / f"installed-{hashlib.sha256(specification).hexdigest()[:12]}"
    if not marker.exists():
        print("Setting up .venv ...", file=sys.stderr)
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
        run_program("python", "-m", "pip", "install", "--quiet", *requirements)
        marker.touch()
