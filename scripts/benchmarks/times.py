"""The time and change-point detectors beside aberrance's stated times: known items, and data in memory."""

import math
from functools import partial

import numpy as np

from benchmarks.detectors import PEER_R_SECONDS
from benchmarks.timing import SIZES, build_grid, format_milliseconds, format_ratio, measure_cpu_time
from simstudy.core.seeding import create_rng
from simstudy.detectors import load_detectors
from simstudy.generate.exams import generate_exam
from simstudy.plugins.fits import Fits
from simstudy.plugins.inputs import DetectorInputs

# CPU seconds of aberrance 0.3.0 on complete data, where the R baseline took `PEER_R_SECONDS`.
PEERS = {
    "time_fit": (0.037, 0.37),
    "joint_fit": (0.31, 4.4),
    "time_kl": (0.0029, 0.053),
    "l_t": (0.080, 0.94),
    "l_st": (0.94, 12.9),
    "response_time_effort": (0.0039, 0.090),
    "change_score": (10.9, math.nan),
    "change_time": (0.91, 50.9),
}


def compute_scores(detector, simulated):
    """With fresh fits, so that the abilities and speeds are estimated in every call, as in aberrance."""
    fits = Fits(simulated.responses, "3pl", known=simulated.items, known_time_items=simulated.time_items)
    detector.compute_scores(DetectorInputs(simulated.exam, fits, False, partial(create_rng, 0), simulated.exposed))


def iter_rows(runner):
    replication = runner.time_r_replication()
    yield f"detector (R replication: {format_milliseconds(replication)})", *SIZES, "faster than aberrance by"
    grids = [build_grid(size) | {"times": True, "missing": 0} for size in SIZES]
    exams = [generate_exam(np.random.default_rng(0), **grid) for grid in grids]
    for detector in load_detectors(PEERS):
        own_seconds = [measure_cpu_time(compute_scores, detector, exam) for exam in exams]
        ratios = np.array(PEERS[detector.name]) * replication / PEER_R_SECONDS / own_seconds
        yield detector.name, *map(format_milliseconds, own_seconds), ", ".join(map(format_ratio, ratios))
