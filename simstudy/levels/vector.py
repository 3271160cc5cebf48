"""The levels whose units fit in one vector: examinees, items and groups."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from simstudy.core.arrays import Bools, Ints
from simstudy.data.exam import Exam
from simstudy.levels.level import Block, Classifier, Level, Truth


class VectorLevel(Level):
    """A level that a detector scores in one call."""

    @abstractmethod
    def mark_positives(self, truth: Truth) -> Bools: ...

    def count_units(self, exam: Exam) -> int:
        return len(self.get_series_index(exam))

    def iter_blocks(self, exam: Exam, *, directed: bool) -> Iterator[Block]:
        yield Block((self.count_units(exam),))

    def create_classifier(self, truth: Truth, *, directed: bool) -> Classifier:
        is_positive = self.mark_positives(truth)
        return lambda _: (~is_positive, is_positive)

    def get_unit_indices(self, block: Block) -> Ints:
        return np.arange(block.shape[0])

    def label_units(self, exam: Exam, ids: Sequence[Any], unit_indices: Ints) -> dict[str, NDArray[Any]]:
        return {self.name: np.asarray(self.get_series_index(exam))[unit_indices]}


class PersonLevel(VectorLevel):
    """The rows of `responses`. The cheaters are positive."""

    name: ClassVar = "person"
    unit_noun: ClassVar = "examinee"

    def count_units(self, exam: Exam) -> int:
        return len(exam.responses)

    def mark_positives(self, truth: Truth) -> Bools:
        return truth.cheater

    def label_units(self, exam: Exam, ids: Sequence[Any], unit_indices: Ints) -> dict[str, NDArray[Any]]:
        return {"id": np.asarray(ids)[unit_indices]}


class ItemLevel(VectorLevel):
    """The columns of `responses`. The exposed items are positive."""

    name: ClassVar = "item"
    unit_noun: ClassVar = "item"

    def get_series_index(self, exam: Exam) -> Sequence[Any]:
        return exam.item_names

    def is_truth_known(self, truth: Truth) -> bool:
        return truth.exposed is not None or not truth.cheater.any()

    def mark_positives(self, truth: Truth) -> Bools:
        return np.zeros(self.count_units(truth.exam), bool) if truth.exposed is None else truth.exposed


class GroupLevel(VectorLevel):
    """The distinct labels of `groups`, in sorted order. A group with a cheater is positive."""

    name: ClassVar = "group"
    unit_noun: ClassVar = "group"
    required_fields: ClassVar = ("groups",)

    def get_series_index(self, exam: Exam) -> Sequence[Any]:
        labels = [label for label in set(exam.fields["groups"].tolist()) if not pd.isna(label)]
        return sorted(labels, key=lambda label: (isinstance(label, str), label))

    def mark_positives(self, truth: Truth) -> Bools:
        positive_labels = set(truth.exam.fields["groups"][truth.cheater].tolist())
        return np.array([label in positive_labels for label in self.get_series_index(truth.exam)])
