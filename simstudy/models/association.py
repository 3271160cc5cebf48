"""Association between items: overall, and among examinees of about the same score."""

from dataclasses import dataclass

import numpy as np

from simstudy.core.arrays import Floats, Ints, iter_row_blocks, safe_divide


def compute_pairwise_correlations(values: Floats) -> Floats:
    """Pearson's r of each two columns, over the rows that have both; NaN where it is undefined."""
    counts, sums, squares, products = totals = np.zeros((4, values.shape[1], values.shape[1]))
    for rows in iter_row_blocks(*values.shape):
        block = values[rows].astype(np.float32)
        missing = np.isnan(block)
        block[missing], present = 0, (~missing).astype(np.float32)
        totals += [present.T @ present, block.T @ present, (block * block).T @ present, block.T @ block]
    scaled_variances = np.maximum(counts * squares - sums**2, 0)
    return safe_divide(counts * products - sums * sums.T, np.sqrt(scaled_variances * scaled_variances.T))


def prorate_scores(right_counts: Floats, answer_counts: Floats, item_count: int) -> Ints:
    """Scores on `item_count` items, prorated where some are unanswered; −1 where all are."""
    scores = np.round(right_counts * item_count / np.maximum(answer_counts, 1))
    return np.where(answer_counts > 0, scores, -1).astype(int)


def assign_deciles(scores: Ints) -> Ints:
    """Deciles from 0, with equal scores kept together in the decile of their middle rank. −1 stays −1."""
    counts = np.bincount(scores[scores >= 0], minlength=1)
    decile_of_score = (10 * (counts.cumsum() - counts / 2) / max(int(counts.sum()), 1)).astype(int)
    return np.append(decile_of_score, -1)[scores]


@dataclass(frozen=True)
class PairTables:
    """The 2 × 2 table of every pair in every stratum. Each cell is strata × pairs; `n10` has the first right."""

    n11: Floats
    n10: Floats
    n01: Floats
    n00: Floats

    @classmethod
    def tabulate(cls, responses: Floats, strata: Ints) -> PairTables:
        """Pairs come in the order of `numpy.triu_indices`. Each uses the examinees who answered both items."""
        item_count, order = responses.shape[1], np.argsort(strata.astype(np.int16), kind="stable")
        indicators = np.concatenate([responses.T == 1, responses.T == 0]).take(order, 1).astype(np.float32)
        blocks = np.split(indicators, np.bincount(strata + 1).cumsum(), axis=1)[1:-1]
        products = np.array([block @ block.T for block in blocks], float).reshape(-1, 2 * item_count, 2 * item_count)
        first, second = np.triu_indices(item_count, 1)
        return cls(*(products[:, first + i, second + j] for i in (0, item_count) for j in (0, item_count)))

    @property
    def totals(self) -> Floats:
        """At least 1, so that an empty table contributes 0."""
        return np.maximum(self.n11 + self.n10 + self.n01 + self.n00, 1)

    @property
    def mantel_haenszel_z(self) -> Floats:
        """With no continuity correction; positive for a positive association."""
        n, first, second = self.totals, self.n11 + self.n10, self.n11 + self.n01
        variance = first * (n - first) * second * (n - second) / (n**2 * np.maximum(n - 1, 1))
        return safe_divide((self.n11 - first * second / n).sum(0), np.sqrt(variance.sum(0)))

    @property
    def common_odds_ratio(self) -> Floats:
        return safe_divide((self.n11 * self.n00 / self.totals).sum(0), (self.n10 * self.n01 / self.totals).sum(0))

    @property
    def odds_ratios(self) -> Floats:
        """By stratum, with a half added to each cell of a table that has an empty one; NaN if an item is constant."""
        a, b, c, d = self.n11, self.n10, self.n01, self.n00
        correction = np.where(a * b * c * d == 0, 0.5, 0)
        ratios = (a + correction) * (d + correction) / ((b + correction) * (c + correction))
        return np.where((a + b) * (c + d) * (a + c) * (b + d) > 0, ratios, np.nan)


def fit_trend(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """The intercept, slope and slope's standard error of each column of `y` on `x`, without its NaNs."""
    present = ~np.isnan(y)
    n, y = present.sum(0), np.nan_to_num(y)
    mean_x, mean_y = safe_divide(x @ present, n), safe_divide(y.sum(0), n)
    dx, dy = (x[:, None] - mean_x) * present, (y - mean_y) * present
    slope = safe_divide((dx * dy).sum(0), (dx**2).sum(0))
    slope_error = np.sqrt(safe_divide(((dy - slope * dx) ** 2).sum(0), np.maximum(n - 2, 0) * (dx**2).sum(0)))
    return mean_y - slope * mean_x, slope, slope_error
