"""Each examinee's responses beside the model's expectations at their own ability."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.core.arrays import Bools, Floats, safe_divide
from simstudy.models.irt.items import Items


@dataclass(frozen=True)
class Curves:
    """A weight is an array of scores × items × examinees: what each possible answer would add to a statistic.

    Sums run over the items that an examinee answered.
    """

    responses: Floats
    items: Items
    theta: Floats

    @cached_property
    def scores(self) -> Floats:
        return np.arange(self.items.d.shape[1] + 1.0)[:, None, None]

    @cached_property
    def answered(self) -> Bools:
        return ~np.isnan(self.responses.T)

    @cached_property
    def chosen(self) -> Bools:
        return np.asarray(self.scores == self.responses.T)

    @cached_property
    def p(self) -> Floats:
        return self.items.probabilities(np.nan_to_num(self.theta))

    @cached_property
    def log_p(self) -> Floats:
        return np.log(self.p)

    @cached_property
    def slope(self) -> Floats:
        """The derivative of log p in ability."""
        if self.items.partial_credit:
            return self.items.a[:, None] * self.centred(self.scores)
        at_least = np.cumsum(self.p[:0:-1], 0)[::-1]
        a, c = self.items.a[:, None], self.items.c[:, None]
        rise = a * (at_least - c) * np.cumsum(self.p[:-1], 0) / (1 - c)
        return np.asarray(-np.diff(rise, axis=0, prepend=0, append=0) / self.p)

    def centred(self, weight: Floats) -> Floats:
        """A weight less its expectation on each item."""
        return np.asarray(weight - (self.p * weight).sum(0))

    def observed(self, weight: Floats) -> Floats:
        """The weights of the answers given, items × examinees; zero where there is none."""
        return np.asarray((self.chosen * weight).sum(0))

    def expected(self, weight: Floats) -> Floats:
        """The expectation of `observed`."""
        return np.asarray((self.p * weight).sum(0) * self.answered)

    def z(self, weight: Floats, *, corrected: bool = False) -> Floats:
        """The standardised sum of a weight; `corrected` allows for ability being estimated (Snijders, 2001)."""
        weight = self.centred(weight)
        total = self.observed(weight).sum(0)
        if corrected:
            k = safe_divide(self.expected(weight * self.slope).sum(0), self.expected(self.slope**2).sum(0))
            weight = weight - np.nan_to_num(k) * self.slope
        return safe_divide(total, np.sqrt(self.expected(weight**2).sum(0)))
