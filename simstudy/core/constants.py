"""Constants that several layers share, importable without NumPy."""

from pathlib import Path

# A wheel contains the grids inside the package; a checkout has them beside it.
CONDITIONS = next(path for root in Path(__file__).parents[1:3] if (path := root / "conditions").is_dir())
MODELS = ("3pl", "2pl", "rasch", "graded", "gpcm")
GRADED_MODELS = ("graded", "gpcm")
DEFAULT_SEED = 2010
