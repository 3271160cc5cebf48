"""The likelihood ratio of copying against independent work."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simstudy.core.arrays import Floats, Ints
from simstudy.models.options.answers import AnswerModel
lazy from simstudy.models.pairs.kernels import sum_matched_weights

COPIED_SHARES = np.array([0.3, 0.5, 0.7])


@dataclass(frozen=True)
class CopyEvidence:
    """Examinees × items of answers, and of the examinee's own probability of each."""

    answers: Floats
    probabilities: Floats

    @classmethod
    def from_model(cls, model: AnswerModel) -> Self:
        return cls(model.answers, model.answer_probabilities)

    def select(self, rows: Ints) -> CopyEvidence:
        return CopyEvidence(np.ascontiguousarray(self.answers[rows]), np.ascontiguousarray(self.probabilities[rows]))

    def _sum_match_gains(self, sources: CopyEvidence) -> Floats:
        """Σ log(1 + s / ((1 − s) p)) over the matches, as shares × these copiers × sources."""
        weights = np.log1p((COPIED_SHARES / (1 - COPIED_SHARES))[:, None] / self.probabilities[:, None])
        sums = np.empty((len(COPIED_SHARES), len(self.answers), len(sources.answers)))
        sum_matched_weights(self.answers, sources.answers, weights, sums)
        return sums

    def compute_log_ratios(self, others: CopyEvidence) -> Floats:
        """log mean Π(1 − s + s × match / p), over the shares s and both directions; NaN with no common item."""
        answered, other_answered = (np.isfinite(part.answers).astype(np.float32) for part in (self, others))
        common_counts = answered @ other_answered.T
        terms = np.concatenate([self._sum_match_gains(others), others._sum_match_gains(self).transpose(0, 2, 1)])
        for term, share in zip(terms, np.tile(COPIED_SHARES, 2), strict=True):
            term += np.log1p(-share) * common_counts
        largest = terms.max(0)
        terms -= largest
        # Single precision is several times faster here, and its error is below 1e-6.
        relative = np.exp(np.maximum(terms, -30, dtype=np.float32))
        return np.where(common_counts > 0, largest + np.log(relative.mean(0)), np.nan)
