"""Keys, and the rules that validate a value and return it in its canonical type."""

import itertools
import math
import numbers
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.core.overrides import FLOAT
from simstudy.errors import InputError, unknown_name_error

type Rule = Callable[[str, Any], Any]


@dataclass(frozen=True)
class Key:
    """A setting's default and its rule. A key with `takes_list` accepts one value or several."""

    default: Any
    rule: Rule
    takes_list: bool = False

    def validate(self, name: str, value: Any) -> Any:
        """The value in its canonical type; a list if the key takes one."""
        if value is None and self.default is None:
            return None
        if not self.takes_list:
            return self.rule(name, value)
        return [self.rule(name, element) for element in convert_to_list(name, value)]


def convert_to_list(key: str, value: Any) -> list[Any]:
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__"):
        return [value]
    if not len(value):
        raise InputError(f"{key} needs at least one value.")
    return list(value.tolist() if hasattr(value, "tolist") else value)


def expand_factors(spec: Any) -> list[tuple[Any, dict[str, Any]]]:
    """Each combination of a plug-in's `factors`: the specification with it among `parameters`, and the combination.

    Example:
        >>> expand_factors({"name": "guessing", "factors": {"b_min": [-1, 0]}})[0]
        ({'name': 'guessing', 'parameters': {'b_min': -1}}, {'b_min': -1})
    """
    if not isinstance(spec, Mapping) or "factors" not in spec:
        return [(spec, {})]
    base, name = dict(spec), spec.get("label") or spec.get("name")
    factors, parameters = base.pop("factors") or {}, spec.get("parameters") or {}
    if not isinstance(factors, Mapping) or not isinstance(parameters, Mapping):
        raise InputError(f"The factors and parameters of {name} must be mappings, as in factors: {{b_min: [-1, 0]}}.")
    if repeated := sorted(factors.keys() & parameters.keys()):
        raise InputError(f"'{repeated[0]}' is among both the factors and the parameters of {name}.")
    levels = [convert_to_list(f"The factor {factor} of {name}", values) for factor, values in factors.items()]
    combinations = [dict(zip(factors, values, strict=True)) for values in itertools.product(*levels)]
    return [(base | {"parameters": {**parameters, **combination}}, combination) for combination in combinations]


def number_rule(low: float = -math.inf, high: float = math.inf, *, strict: bool = False) -> Rule:
    def check_number(key: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, numbers.Real) or math.isnan(value):
            advice = " Remove its quotes." if isinstance(value, str) and FLOAT.fullmatch(value) else ""
            raise InputError(f"{key} must be a number, not '{value}'.{advice}")
        if not low <= float(value) <= high or (strict and value in (low, high)):
            raise InputError(f"{key} must be {'strictly ' * strict}between {low:,} and {high:,}, not {value}.")
        return float(value) + 0.0  # turns -0.0 into 0.0

    return check_number


def integer_rule(low: int, high: int) -> Rule:
    def check_integer(key: str, value: Any) -> int:
        if not number_rule(low, high)(key, value).is_integer():
            raise InputError(f"{key} must be a whole number, not {value}.")
        return int(value)

    return check_integer


def choice_rule(*choices: str) -> Rule:
    def check_choice(key: str, value: Any) -> str:
        if str(value).lower() not in choices:
            raise unknown_name_error(f"value of {key}:", value, choices)
        return str(value).lower()

    return check_choice


def check_boolean(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"{key} must be true or false, not '{value}'.")
    return value


def check_text(key: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{key} must be a name or a path, not '{value}'.")
    return str(value)


def check_mapping(key: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{key} must map names to values, as in {{name: value}}, not '{value}'.")
    return dict(value)


def check_plugin(key: str, value: Any) -> Any:
    return value if callable(value) or isinstance(value, Mapping) else check_text(key, value)
