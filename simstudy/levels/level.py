"""The interface of a level."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

from numpy.typing import NDArray

from simstudy.core.arrays import Bools, Ints
from simstudy.data.exam import Exam


class Truth(Protocol):
    """A simulated exam, as far as a level needs it. None is unknown."""

    @property
    def exam(self) -> Exam: ...
    @property
    def cheater(self) -> Bools: ...
    @property
    def exposed(self) -> Bools | None: ...
    @property
    def pairs(self) -> Ints | None: ...


class Block(NamedTuple):
    """The units that one call of a detector scores.

    `arguments` tell the detector which they are. `mask` is false for the entries of its result that are no units.
    """

    shape: tuple[int, ...]
    arguments: Mapping[str, Ints] = frozendict()
    mask: Bools | None = None


type Classifier = Callable[[Block], tuple[Bools, Bools]]


class Level(ABC):
    name: ClassVar[str]
    unit_noun: ClassVar[str]
    required_fields: ClassVar[tuple[str, ...]] = ()
    block_arguments: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def iter_blocks(self, exam: Exam, *, directed: bool) -> Iterator[Block]:
        """Blocks that hold every unit once."""

    @abstractmethod
    def create_classifier(self, truth: Truth, *, directed: bool) -> Classifier:
        """A function from a block to the masks of its negative and positive units."""

    @abstractmethod
    def get_unit_indices(self, block: Block) -> Ints:
        """An index for each entry of a block, unique within the exam."""

    @abstractmethod
    def label_units(self, exam: Exam, ids: Sequence[Any], unit_indices: Ints) -> dict[str, NDArray[Any]]:
        """The table columns that identify these units. `ids` has one for each examinee."""

    def get_series_index(self, exam: Exam) -> Sequence[Any]:
        """The labels, other than positions, by which a pandas result may identify the units."""
        return ()

    def is_truth_known(self, truth: Truth) -> bool:
        return True
