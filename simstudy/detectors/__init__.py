"""The shipped detectors: every function in this package that `@detector` marks."""

import importlib
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from types import ModuleType
from typing import Any

from simstudy.core.overrides import format_override
from simstudy.core.validation import expand_factors
from simstudy.errors import InputError
from simstudy.plugins.detector import Detector
from simstudy.plugins.loading import load_module, resolve_plugin

DEFAULT_SCREENING_DETECTORS = ("mixture", "lco_diff", "lz_star", "ht")
PRIORITY_DETECTOR = "review_priority"  # orders the list of a screening report


@cache
def get_shipped_detectors() -> dict[str, Callable[..., Any]]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    members = [member for module in modules for member in vars(module).values()]
    return {member.__name__: member for member in members if callable(member) and hasattr(member, "traits")}


@cache
def _get_shipped_detector(name: str) -> Detector:
    """Cached, because inspecting a signature takes as long as a fast statistic."""
    return Detector(get_shipped_detectors()[name], name, name)


def _create_detector(spec: Any, factors: Mapping[str, Any], load: Callable[[str], ModuleType]) -> Detector:
    if isinstance(spec, str) and spec in get_shipped_detectors():
        return _get_shipped_detector(spec)
    function, label, source, parameters = resolve_plugin(spec, "detector", get_shipped_detectors(), load)
    if factors:
        label += f"({', '.join(f'{name}={format_override(value)}' for name, value in factors.items())})"
    try:
        return Detector(function, label, source, parameters, factors)
    except RecursionError:
        raise InputError(f"The shared fits of {source} request each other in a cycle.") from None


def load_detectors(specs: Iterable[Any]) -> list[Detector]:
    """A detector for each specification, and for each combination of its `factors`."""
    load_once = cache(load_module)  # the detectors of one file must see the same shared fits
    detectors = [_create_detector(*variant, load_once) for spec in specs for variant in expand_factors(spec)]
    for name, count in Counter(detector.name for detector in detectors).items():
        if count > 1:
            raise InputError(f"Two detectors are called '{name}'. Label one: {{name: ..., label: ...}}.")
    return detectors
