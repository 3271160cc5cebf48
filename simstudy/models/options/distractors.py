"""The choice among an item's wrong options (Suh and Bolt, 2010).

Given a wrong answer, a distractor's probability is the softmax of slope × θ + intercept over the item's distractors.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.models.irt.ability import ABILITY_BOUND
from simstudy.models.options.logit import build_category_features, compute_softmax, fit_logits

NO_OPTION = -1
# Of the normal priors on a slope and an intercept, which also identify them. Real slopes have an SD of about 0.3.
PRIOR_SDS = np.array([0.5, 3.0])
NODE_SPACING = 0.1  # the fit rounds abilities to this, so that its cost does not grow with the examinees


@dataclass(frozen=True)
class Distractors:
    """Arrays of items × distractors. `options` has their numbers, and `NO_OPTION` where an item has fewer."""

    options: Ints
    slopes: Floats
    intercepts: Floats

    @classmethod
    def from_rows(
        cls, item_indices: ArrayLike, options: ArrayLike, slopes: ArrayLike, intercepts: ArrayLike, item_count: int
    ) -> Self:
        """From a table with a row for each distractor, in any order."""
        items = np.asarray(item_indices, int)
        order = np.lexsort((np.asarray(options), items))
        items = items[order]
        columns = np.arange(len(items)) - items.searchsorted(items)

        def arrange_values(values: ArrayLike, padding: float) -> Floats:
            matrix = np.full((item_count, columns.max(initial=0) + 1), padding)
            matrix[items, columns] = np.asarray(values)[order]
            return matrix

        numbers = arrange_values(options, NO_OPTION).astype(int)
        return cls(numbers, arrange_values(slopes, 0.0), arrange_values(intercepts, 0.0))

    def __getitem__(self, index: Bools | Ints | slice) -> Distractors:
        return Distractors(self.options[index], self.slopes[index], self.intercepts[index])

    def mask_absent(self, logits: Floats) -> Floats:
        """−inf for the padding. An item with no distractor keeps one column, for the probability of a wrong answer."""
        return np.where((self.options == NO_OPTION) & (np.arange(logits.shape[1]) > 0), -np.inf, logits)

    def compute_probabilities(self, theta: Floats) -> Floats:
        """P(distractor | wrong), as distractors × items × abilities."""
        logits = np.multiply(self.slopes.T[:, :, None], theta, order="C")
        logits += self.mask_absent(self.intercepts).T[:, :, None]
        return compute_softmax(logits, 0)

    def find_columns(self, options: Floats) -> Floats:
        """For examinees × items of option numbers, the column of each distractor; NaN for any other value."""
        columns = np.full(options.shape, np.nan)
        for column, numbers in enumerate(self.options.T):
            columns[options == numbers] = column
        return columns

    def draw_options(self, theta: Floats, rng: np.random.Generator) -> Ints:
        """The option that each examinee would choose on each item, if wrong."""
        cumulative = self.compute_probabilities(theta).cumsum(0)
        columns = (rng.random(cumulative.shape[1:]) * cumulative[-1] >= cumulative[:-1]).sum(0)
        return np.take_along_axis(self.options, columns, 1).T


def fit_distractors(wrong_options: Floats, theta: Floats) -> Distractors:
    """Each item's multinomial logit on `theta`. `wrong_options` is NaN for a right or missing answer."""
    nodes = np.linspace(-ABILITY_BOUND, ABILITY_BOUND, 2 * round(ABILITY_BOUND / NODE_SPACING) + 1)
    node_of_row = np.rint((np.nan_to_num(theta) + ABILITY_BOUND) / NODE_SPACING).astype(int).clip(0, len(nodes) - 1)
    item_indices, options, row_counts = [], [], []
    for item, chosen in enumerate(wrong_options.T):
        is_wrong = ~np.isnan(chosen)
        for option in np.unique(chosen[is_wrong]):
            item_indices.append(item)
            options.append(option)
            row_counts.append(np.bincount(node_of_row[chosen == option], minlength=len(nodes)))
    zeros = np.zeros(len(options))
    fit = Distractors.from_rows(item_indices, options, zeros, zeros, wrong_options.shape[1])
    counts = np.zeros((*fit.options.shape, len(nodes)))
    counts[fit.options != NO_OPTION] = np.reshape(row_counts, (-1, len(nodes)))
    width = fit.options.shape[1]
    features, offsets = build_category_features(nodes, width), fit.mask_absent(fit.intercepts)[:, :, None]
    coefficients = fit_logits(features, counts, PRIOR_SDS.repeat(width), offsets).coefficients
    return Distractors(fit.options, coefficients[:, :width], coefficients[:, width:])
