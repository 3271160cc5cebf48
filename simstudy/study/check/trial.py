"""The exams on which a detector is checked, and its scores on them."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.core.seeding import create_rng
from simstudy.data.exam import Exam
from simstudy.generate.exams import generate_exam
from simstudy.generate.simulated import SimulatedExam
from simstudy.levels.level import Block
from simstudy.levels.pair import create_pair_block
from simstudy.plugins.detector import Detector
from simstudy.plugins.fits import Fits
from simstudy.plugins.inputs import DetectorInputs

CHEATER_COUNT, EXPOSED_COUNT = 50, 7
GROUP_COUNT, CHEATING_GROUP_COUNT = 40, 8
OPTION_COUNT = 4
COPIED_SHARE = 0.7
HONEST_CHANGE_RATE = 0.15  # so that nearly everyone has a changed answer to score
MAX_PAIRED_EXAMINEE_COUNT = 400  # a pair detector is checked on one block, of the first examinees
# Outside the person level the cheaters and their items are typical ones, so that only the cheating sets them apart.
TYPICAL_LEAK = frozendict(exposure="random", cheater_mean=0, cheater_sd=1)


def _draw_fields(exam: SimulatedExam, rng: np.random.Generator) -> dict[str, Any]:
    """Further fields in which the cheaters show: they sit together, are fast, and change wrong answers to right."""
    shape, is_right = exam.responses.shape, exam.responses == exam.responses.max(0)
    is_recalled = exam.cheater[:, None] & (False if exam.exposed is None else exam.exposed)
    key = rng.integers(OPTION_COUNT, size=shape[1])
    distractors = (key + rng.integers(1, OPTION_COUNT, shape)) % OPTION_COUNT
    options = np.where(is_right, key, distractors)
    is_changed = rng.random(shape) < np.where(is_recalled, 0.5, HONEST_CHANGE_RATE)
    log_times = rng.normal(4, 0.3, shape[1]) + rng.normal(0, 0.2, (shape[0], 1)) + rng.normal(0, 0.4, shape)
    return {
        "key": key,
        "options": options,
        "initial_options": np.where(
            is_changed, (options + rng.integers(1, OPTION_COUNT, shape)) % OPTION_COUNT, options
        ),
        "times": np.exp(log_times - is_recalled),
        "groups": rng.integers(np.where(exam.cheater, CHEATING_GROUP_COUNT, GROUP_COUNT)),
    }


def draw_trial_exam(detector: Detector, index: int, *, has_cheaters: bool) -> SimulatedExam:
    """An exam with a leak, and with the fields that `detector` requires. At the pair level the cheaters also copy."""
    rng, level = create_rng(index, "check"), detector.level.name
    exam = generate_exam(
        rng,
        model="graded" if detector.traits.data == "graded" else "3pl",
        n_examinees=MAX_PAIRED_EXAMINEE_COUNT if level == "pair" else 1000,
        n_cheaters=CHEATER_COUNT * has_cheaters,
        n_exposed=EXPOSED_COUNT,
        **({} if level == "person" else TYPICAL_LEAK),
    )
    required = {name for plugin in (detector, *detector.iter_shared_fits()) for name in plugin.required_fields}
    fields = {name: values for name, values in _draw_fields(exam, rng).items() if name in required}
    fields["responses"], pairs = exam.responses.copy(), None
    if level == "pair":
        targets = np.flatnonzero(exam.cheater)
        sources = rng.choice(np.flatnonzero(~exam.cheater), len(targets), replace=False)
        pairs, is_copied = np.column_stack([sources, targets]), rng.random(exam.responses[targets].shape) < COPIED_SHARE
        for values in (values for values in fields.values() if values.ndim == 2):
            values[targets] = np.where(is_copied, values[sources], values[targets])
    listed = exam.exposed if has_cheaters else rng.permutation(exam.responses.shape[1]) < EXPOSED_COUNT
    truth: dict[str, Any] = {"cheater": exam.cheater, "exposed": exam.exposed, "pairs": pairs}
    return SimulatedExam(
        **truth, **fields, compromised_items=listed, population=exam.population if has_cheaters else None
    )


@dataclass(frozen=True)
class Trial:
    """A detector on one exam."""

    detector: Detector
    simulated: SimulatedExam

    def create_inputs(self, exam: Exam | None = None, seed: int = 0) -> DetectorInputs:
        exam, graded = exam or self.simulated.exam, self.detector.traits.data == "graded"
        return DetectorInputs(
            exam=exam,
            fits=Fits(exam.responses, "graded" if graded else "3pl"),
            graded=graded,
            streams=partial(create_rng, seed),
            compromised_items=self.simulated.compromised_items,
            population=self.simulated.population,
        )

    def copy_exam(self) -> Exam:
        """A writable copy, so that a detector that writes into its input can still be checked for the rest."""
        exam = self.simulated.exam
        return exam.replace_fields(**{name: values.copy("F") for name, values in exam.fields.items()})

    def create_block(self, rows: Ints | None = None) -> Block:
        """All the units; for pairs, every ordered pair of `rows`."""
        if self.detector.level.name != "pair":
            return next(self.detector.iter_blocks(self.create_inputs()))
        rows = np.arange(len(self.simulated.cheater)) if rows is None else rows
        return create_pair_block(rows, rows, directed=True)

    def select_units(self, values: NDArray[Any]) -> NDArray[Any]:
        """The entries of a whole result that are units, as a vector."""
        return values if (mask := self.create_block().mask) is None else values[mask]

    def compute_scores(self, exam: Exam | None = None, *, seed: int = 0, block: Block | None = None) -> Floats:
        return self.detector.compute_scores(
            self.create_inputs(exam or self.copy_exam(), seed), block or self.create_block()
        )

    @cached_property
    def scores(self) -> Floats:
        return self.compute_scores()

    @cached_property
    def unit_scores(self) -> Floats:
        return self.select_units(self.scores)

    def classify_units(self) -> tuple[Bools, Bools]:
        detector = self.detector
        return detector.level.create_classifier(self.simulated, directed=detector.traits.directed)(self.create_block())
