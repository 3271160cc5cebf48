"""The `calibrated` cutoff of one replication: `screen`'s bootstrap, for the detectors of any level."""

import itertools
import math
import warnings
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from simstudy.analysis.bootstrap import Bootstrap, iter_null_inputs
from simstudy.core.arrays import Floats
from simstudy.plugins.detector import Detector
from simstudy.plugins.inputs import DetectorInputs
from simstudy.results.distribution import DistributionBuilder
from simstudy.results.format import is_supported

# Below the person level there are no score bands, so this many draws place a cutoff at alpha .001.
NULL_DRAW_COUNT = 5000
EXAM_COUNT_RANGE = (2, 100)


class Calibration:
    """Computed on first use. `detectors` are those of the run."""

    def __init__(self, inputs: DetectorInputs, detectors: Sequence[Detector]) -> None:
        self.inputs, self.detectors = inputs, detectors

    @cached_property
    def _person_bootstrap(self) -> Bootstrap:
        detectors = [
            detector
            for detector in self.detectors
            if detector.level.name == "person"
            and not (detector.traits.calibrated or detector.uses_process_fields)
            and not detector.get_inapplicability_reason(self.inputs)
        ]
        return Bootstrap(self.inputs, detectors)

    def compute_person_p_values(self, detector: Detector, scores: Floats) -> Floats:
        return self._person_bootstrap.p_values(detector, scores)

    def compute_critical_values(self, detector: Detector, unit_count: int, alphas: Floats) -> Floats:
        """The signed scores above which p < alpha; NaN where the bootstrap has too few draws for alpha."""
        builder, exam_count = DistributionBuilder(), np.clip(math.ceil(NULL_DRAW_COUNT / unit_count), *EXAM_COUNT_RANGE)
        with warnings.catch_warnings(action="ignore"):  # they would be about the bootstrap's exams
            for inputs in itertools.islice(iter_null_inputs(self.inputs), exam_count):
                for block in detector.iter_blocks(inputs):
                    scores = detector.sign * detector.compute_scores(inputs, block)
                    builder.add(np.fmax(scores if block.mask is None else scores[block.mask], -np.inf))
        null = builder.build()
        # p = (1 + draws at or above) / (1 + draws), so p < alpha above the draw of this rank from the top.
        ranks = np.maximum(np.ceil(alphas * (1 + null.total_count) - 1), 1)
        values = null.scores[null.cumulative_counts.searchsorted(null.total_count - ranks, "right") - 1]
        return np.where(is_supported(alphas, null.total_count), values, np.nan)
