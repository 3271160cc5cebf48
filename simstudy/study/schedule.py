"""Which cells a run still has to compute."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.core.arrays import Bools
from simstudy.results.cells import Cells
from simstudy.results.selection import allocate_replications
from simstudy.study.conditions import Condition
from simstudy.study.plan import Plan


class Job(NamedTuple):
    """Replications of one condition that lack the same detectors."""

    condition: Condition
    replications: list[int]
    detector_names: list[str]


def iter_jobs(condition: Condition, is_selected: Bools, detector_names: Sequence[str]) -> Iterator[Job]:
    """The jobs for a mask of replications × detectors."""
    remaining = is_selected.any(1)
    while remaining.any():
        pattern = is_selected[remaining.argmax()]
        has_pattern = (is_selected == pattern).all(1)
        remaining &= ~has_pattern
        names = [name for name, selected in zip(detector_names, pattern, strict=True) if selected]
        yield Job(condition, np.flatnonzero(has_pattern).tolist(), names)


@dataclass(frozen=True)
class Schedule:
    """The request that `prepare_cells` has recorded in the cells, with the objects that compute it."""

    plan: Plan
    conditions: Sequence[Condition]

    def _iter_pending_masks(self, cells: Cells) -> Iterator[tuple[Condition, Bools]]:
        settings, counts = self.plan.settings, allocate_replications(cells)
        for condition, count in zip(self.conditions, counts, strict=True):
            (is_pending,) = cells.mark_pending(
                with_scores=settings["save_scores"],
                condition=[condition.key],
                replication=range(count),
                detector=[detector.name for detector in self.plan.detectors],
                cutoff=settings["cutoffs"],
                alpha=settings["alphas"],
            )
            yield condition, is_pending

    def list_pending_jobs(self, cells: Cells) -> list[Job]:
        """With `target_mcse`, finishing these jobs may lead to more."""
        names = [detector.name for detector in self.plan.detectors]
        return [job for condition, mask in self._iter_pending_masks(cells) for job in iter_jobs(condition, mask, names)]

    def count_stored(self, cells: Cells) -> int:
        """The number of requested replications, over all conditions, that lack nothing."""
        return sum(int((~mask.any(1)).sum()) for _, mask in self._iter_pending_masks(cells))
