"""An exam whose scores are drawn, while its other fields are added."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simstudy.core.arrays import Bools, Floats, Ints
from simstudy.generate.design import Design
from simstudy.models.irt.items import Items
from simstudy.models.options.distractors import Distractors
from simstudy.models.times.population import TimePopulation

# The rows of each ring's cheaters, and the mask of its exposed items.
type Rings = Sequence[tuple[Ints, Bools]]


@dataclass
class Draft:
    """An array in `fields` may be read-only or shared with other exams: replace it with a copy to change it.

    Attributes:
        rows: the indices of all the cheaters.
        unreached: true for the cells after an examinee ran out of time.
        pairs: a row (source, target) for each pair that colluded.
    """

    design: Design
    fields: dict[str, Any]
    items: Items
    theta: Floats
    rows: Ints
    rings: Rings
    unreached: Bools | None = None
    pairs: Ints | None = None
    time_population: TimePopulation | None = None
    distractors: Distractors | None = None
