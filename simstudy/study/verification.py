"""Whether stored cells still have the values that the installed software gives."""

import hashlib
import importlib.metadata
import platform
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from simstudy.core.parcel import Parcel
from simstudy.core.progress import print_notice
from simstudy.results.cells import Cells
from simstudy.results.format import Chunk, Status, is_supported
from simstudy.study.conditions import Condition
from simstudy.study.plan import Plan
from simstudy.study.replicate import compute_chunk
from simstudy.study.schedule import iter_jobs

PACKAGES = ("simstudy", "numpy", "scipy", "numba", "xarray", "joblib", "factor_analyzer", "matplotlib")
VERIFIED_REPLICATION_COUNT = 2  # of each condition and detector
CHECKSUM_TOLERANCE = 1e-6  # relative; admits rounding, as between processors
# Format 1 has only the measures. These admit a fit that stops at another point within its own tolerance.
AUC_TOLERANCE, FLAG_COUNT_TOLERANCE = 0.002, 1.5
UNIT_COUNTS = frozendict(n_positives="detection_rate", n_negatives="type1_error")
UNKNOWN_ENVIRONMENT = 0  # in stored cells, that of format 1


@cache
def get_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in PACKAGES}


@cache
def _hash_source_files() -> bytes:
    """A checkout changes without a change of version number."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


def _hash_environment() -> int:
    return int.from_bytes(hashlib.sha256(repr(get_versions()).encode() + _hash_source_files()).digest()[:7])


def _invalidate_format1_rates(cells: Cells) -> None:
    """Mark as pending the rates whose definition has changed since format 1."""
    arrays, cutoffs = cells.arrays, np.array(list(cells.labels["cutoff"]))
    is_format1 = (arrays["environment"] == UNKNOWN_ENVIRONMENT)[:, None] & (arrays["status"] == Status.DONE)
    is_format1 &= np.isnan(arrays["checksum"])
    if not is_format1.any():
        return
    is_unsupported = ~is_supported(np.array(list(cells.labels["alpha"])), arrays["n_negatives"][..., None, None])
    is_changed = (cutoffs == "calibrated")[:, None] | ((cutoffs == "matched")[:, None] & is_unsupported)
    is_outdated = is_format1[..., None, None] & is_changed & (arrays["computed"] > 0)
    arrays["computed"][is_outdated] = 0
    detectors = np.array(list(cells.labels["detector"]))
    for cutoff, mask in zip(cutoffs, is_outdated.any((0, 1, 4)).T, strict=True):
        if mask.any():
            print_notice(
                f"The {cutoff} cutoff has changed: where requested, it is recomputed for {', '.join(detectors[mask])}."
            )


def _list_changed_detectors(chunk: Chunk, cells: Cells) -> list[str]:
    """The detectors for which a recomputed chunk differs from the stored cells."""
    is_changed = (chunk.arrays["status"] != cells.select("status", **chunk.labels)[0]).any(0)
    stored = {name: cells.select(name, **chunk.labels)[0] for name in ("checksum", "auc", "computed", *UNIT_COUNTS)}
    # Each comparison is false for NaN, which format 1 has for the checksum, and a chunk for a pooled rate.
    is_changed |= (np.abs(chunk.arrays["checksum"] - stored["checksum"]) > CHECKSUM_TOLERANCE * stored["checksum"]).any(
        0
    )
    is_changed |= (np.abs(chunk.arrays["auc"] - stored["auc"]) > AUC_TOLERANCE).any(0)
    for count_name, rate_name in UNIT_COUNTS.items():
        difference = np.abs(chunk.arrays[rate_name] - cells.select(rate_name, **chunk.labels)[0]) * stored["computed"]
        is_changed |= (difference * stored[count_name][..., None, None] > FLAG_COUNT_TOLERANCE).any((0, 2, 3))
    return [name for name, changed in zip(chunk.detectors, is_changed, strict=True) if changed]


def discard_changed_cells(cells: Cells, conditions: Sequence[Condition], plan: Plan) -> None:
    """Recompute a sample of the cells that other software stored, and discard those of a detector that differs."""
    _invalidate_format1_rates(cells)
    environment, names = _hash_environment(), [detector.name for detector in plan.detectors]
    changed_names: dict[str, None] = {}
    for condition in conditions:
        labels = {"condition": [condition.key], "detector": names}
        is_unverified = cells.select("environment", **labels)[0] != environment
        is_stored = np.isin(cells.select("status", **labels)[0], (Status.DONE, Status.NOT_APPLICABLE))
        is_sampled = is_stored & (is_stored.cumsum(0) <= VERIFIED_REPLICATION_COUNT) & is_unverified
        for _, replications, job_names in iter_jobs(condition, is_sampled, names):
            chunk = compute_chunk(Parcel(plan), Parcel(condition), replications, job_names)
            changed_names |= dict.fromkeys(_list_changed_detectors(chunk, cells))
    for name in changed_names:
        print_notice(f"The values of {name} have changed with simstudy or a library: its results are recomputed.")
        is_unverified = cells.select("environment", detector=[name])[:, 0] != environment
        cells.discard(condition=list(np.array(list(cells.labels["condition"]))[is_unverified]), detector=[name])
    keys = [condition.key for condition in conditions]
    cells.arrays["environment"][cells.get_index("environment", condition=keys, detector=names)] = environment
