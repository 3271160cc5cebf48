"""Set up, then run the dissertation's study. Further arguments go to `simstudy run`."""

import sys

from environment import install_requirements, run_program

install_requirements("--editable", ".")
run_program("python", "-m", "simstudy", "run", "+grid=full", *sys.argv[1:])
