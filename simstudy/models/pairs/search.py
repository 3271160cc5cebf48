"""Which pairs to flag, at a false discovery rate."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.models.options.answers import AnswerModel
from simstudy.models.options.dependence import compute_conditional_probabilities, drop_abandoned_items
from simstudy.models.pairs.blocks import count_pairs, split_by_group
from simstudy.models.pairs.ratio import CopyEvidence
from simstudy.models.pairs.scan import FALSE_DISCOVERY_RATE, STRONGEST_PAIR_COUNT, PairScan

MAX_TRAINING_CELL_COUNT, MIN_TRAINING_ROW_COUNT = 2_000_000, 2000
MAX_ISOLATED_PARTNER_COUNT = 3


@dataclass(frozen=True)
class PairSearch:
    """The strongest pairs, in order: every flagged one, and `STRONGEST_PAIR_COUNT` at least.

    Attributes:
        first, second: row indices, the earlier first.
        q_value: the Benjamini–Hochberg adjustment of min(1, 1 / ratio), in the pair's family: the pairs within
            groups, or the rest. A pair that would be flagged is tested again with dependent items allowed for, and
            the smaller ratio counts. Above `FALSE_DISCOVERY_RATE` the value is approximate.
    """

    first: Ints
    second: Ints
    log_ratio: Floats
    same_group: Bools
    q_value: Floats
    pair_count: int
    within_groups_only: bool

    @property
    def flagged(self) -> Bools:
        return self.q_value <= FALSE_DISCOVERY_RATE


def compute_q_values(log_ratios: Floats, test_count: int) -> Floats:
    """Benjamini–Hochberg on the highest of `test_count` e-values (Wang and Ramdas, 2022).

    SciPy's adjustment needs all the p-values, which are never held.
    """
    order, q_values = np.argsort(log_ratios), np.empty(len(log_ratios))
    scaled = np.exp(-np.maximum(log_ratios[order], 0)) * test_count / np.arange(len(order), 0, -1)
    q_values[order] = np.minimum(np.minimum.accumulate(scaled), 1)
    return q_values


def _compute_conditional_ratios(model: AnswerModel, pairs: Ints) -> Floats:
    """The log ratios of 2 × n `pairs` when each answer's probability is conditional on the other answers."""
    row_count, item_count = model.answers.shape
    partner_counts = np.bincount(pairs.ravel(), minlength=row_count)
    step = math.ceil(row_count / max(MAX_TRAINING_CELL_COUNT // item_count, MIN_TRAINING_ROW_COUNT))
    is_sampled = np.arange(row_count) % step == 0
    # A copier would teach the regression the source's answers. A large cluster may be honest structure, so it stays.
    is_training = is_sampled & ((partner_counts == 0) | (partner_counts > MAX_ISOLATED_PARTNER_COUNT))
    rows = np.flatnonzero(is_sampled | (partner_counts > 0))
    sample, (first, second) = drop_abandoned_items(model.select(rows)), rows.searchsorted(pairs)
    evidence = CopyEvidence(sample.answers, compute_conditional_probabilities(sample, is_training[rows]))
    log_ratios = np.empty(len(first))
    for indices in split_by_group(first):
        source, targets = evidence.select(first[indices[:1]]), evidence.select(second[indices])
        log_ratios[indices] = source.compute_log_ratios(targets)[0]
    return log_ratios


def flag_pairs(model: AnswerModel, scan: PairScan, groups: NDArray[Any] | None) -> PairSearch:
    pairs, log_ratios = scan.pairs, scan.log_ratios
    group_rows = [] if groups is None else split_by_group(groups)
    group_of_row = -1 - np.arange(len(model.theta))
    for number, rows in enumerate(group_rows):
        group_of_row[rows] = number
    same_group = np.equal(*group_of_row[pairs])
    pair_count, within_count = scan.pair_count, count_pairs(group_rows)

    def adjust_families(values: Floats) -> Floats:
        q_values = np.empty(len(values))
        for in_family, test_count in (same_group, within_count), (~same_group, pair_count - within_count):
            q_values[in_family] = compute_q_values(values[in_family], test_count)
        return q_values

    # The smaller of two ratios is an e-value if either model holds.
    tested_ratios, is_candidate = log_ratios.copy(), adjust_families(log_ratios) <= FALSE_DISCOVERY_RATE
    if is_candidate.any():
        conditional_ratios = _compute_conditional_ratios(model, pairs[:, is_candidate])
        tested_ratios[is_candidate] = np.minimum(log_ratios[is_candidate], np.nan_to_num(conditional_ratios))
    is_kept = is_candidate | (np.arange(len(log_ratios)) < STRONGEST_PAIR_COUNT)
    return PairSearch(
        first=pairs[0, is_kept],
        second=pairs[1, is_kept],
        log_ratio=log_ratios[is_kept],
        same_group=same_group[is_kept],
        q_value=adjust_families(tested_ratios)[is_kept],
        pair_count=pair_count,
        within_groups_only=scan.within_groups_only,
    )
