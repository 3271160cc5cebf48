"""What a detector judges. A level defines its units: a result's shape, their truth and their labels."""

from simstudy.levels.level import Level
from simstudy.levels.pair import PairLevel
from simstudy.levels.vector import GroupLevel, ItemLevel, PersonLevel

LEVELS: frozendict[str, Level] = frozendict(
    {level.name: level for level in (PersonLevel(), PairLevel(), ItemLevel(), GroupLevel())}
)
