"""What a run requests of its detectors, and what they may see of an exam."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from simstudy.core.arrays import Floats, Ints, make_read_only
from simstudy.core.seeding import create_rng
from simstudy.generate.simulated import SimulatedExam
from simstudy.generate.times import SPEED_SD
from simstudy.models.times.model import LogTimes, fit_time_items
from simstudy.plugins.detector import Detector
from simstudy.plugins.fits import Fits
from simstudy.plugins.inputs import DetectorInputs
from simstudy.results.format import BIN_COUNT, FALSE_ALARMS
from simstudy.study.conditions import Condition

MARGIN_BIN_COUNT = 4  # on either side of the reference distribution's central 99.8%


def _add_unobserved_scores(sample: Floats, max_scores: Ints) -> Floats:
    """The sample, with a row for each score if some item lacks one: every score of the exam needs a parameter."""
    rows = np.minimum(np.arange(max_scores.max() + 1)[:, None], max_scores)
    is_complete = all((sample == row).any(0).all() for row in rows)
    return sample if is_complete else make_read_only(np.asfortranarray(np.vstack([sample, rows])))


def create_detector_inputs(
    exam: SimulatedExam, condition: Condition, replication: int, settings: Mapping[str, Any]
) -> DetectorInputs:
    model = settings["fitted_model"] or condition.model
    fits = Fits(exam.responses, model, estimator=settings["estimator"], priors=settings["priors"])
    if condition.item_parameters == "known":
        fits.known, fits.known_time_items = exam.items, exam.time_items
        fits.known_distractors = exam.distractors
    elif condition.item_parameters == "independent" and exam.items is not None:
        sample = condition.draw_calibration_sample(exam, settings["seed"], replication)
        fits.known = replace(fits, responses=_add_unobserved_scores(sample, exam.items.max_scores)).irt.items
        if exam.time_items:
            rng = create_rng(settings["seed"], condition.name, replication, "time calibration")
            times = exam.time_items.draw(rng.normal(0, SPEED_SD, len(sample)), rng)
            fits.known_time_items = fit_time_items(LogTimes.from_seconds(times))
    return DetectorInputs(
        exam=exam.exam,
        fits=fits,
        graded=condition.graded,
        streams=partial(create_rng, settings["seed"], condition.name, replication),
        compromised_items=exam.compromised_items,
        population=exam.population,
        item_parameters=condition.item_parameters,
    )


@dataclass(frozen=True)
class Plan:
    """What is the same for every chunk of a run."""

    settings: Mapping[str, Any]
    detectors: Sequence[Detector]

    @cached_property
    def alphas(self) -> Floats:
        return np.array(self.settings["alphas"])

    @cached_property
    def false_alarm_shares(self) -> Floats:
        """The points at which the ROC curve is evaluated: `alphas`, then `FALSE_ALARMS`."""
        return np.append(self.alphas, FALSE_ALARMS)

    @cached_property
    def critical_values(self) -> dict[str, Floats]:
        """The signed score beyond which p < alpha, for each detector that has a reference distribution."""
        return {
            detector.name: detector.sign
            * detector.compute_null_quantile(1 - self.alphas if detector.sign > 0 else self.alphas)
            for detector in self.detectors
            if detector.traits.null is not None
        }

    @cached_property
    def bin_edges(self) -> dict[str, Floats]:
        """The edges of the histogram, for each detector that has a reference distribution."""
        steps = np.arange(BIN_COUNT + 1) - MARGIN_BIN_COUNT
        edges = {}
        for detector in self.detectors:
            if detector.traits.null is not None:
                low, high = detector.compute_null_quantile(np.array([0.001, 0.999]))
                edges[detector.name] = low + (high - low) / (BIN_COUNT - 2 * MARGIN_BIN_COUNT) * steps
        return edges

    def count_loading_items(self, condition: Condition) -> int:
        """The number of items whose loadings are stored: 0 unless they are the same in every replication."""
        return len(condition.fixed_exposed_items) * any("loadings" in each.traits.tags for each in self.detectors)
