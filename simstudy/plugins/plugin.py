"""A function whose argument names request its inputs: the base of detectors, shared fits, behaviours and generators."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from inspect import Parameter
from typing import Any, ClassVar

from simstudy.data.exam import FIELDS
from simstudy.errors import InputError, unknown_name_error


@dataclass(frozen=True, eq=False)
class Plugin:
    """`source` is how the user named the function, and `name` its label in the results.

    An argument in `OFFERED` is always supplied by the framework. One in `FIELD_NAMES` is supplied unless it is in
    `parameters` or has a default other than None. Every other argument is a parameter of the user's.
    """

    OFFERED: ClassVar[Collection[str]] = ()
    FIELD_NAMES: ClassVar[Collection[str]] = tuple(FIELDS)

    function: Callable[..., Any]
    name: str
    source: str
    parameters: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        has_var_keyword = any(argument.kind is Parameter.VAR_KEYWORD for argument in self.arguments.values())
        for name in self.parameters:
            if name in self.OFFERED or not (has_var_keyword or name in self.arguments):
                raise unknown_name_error(f"parameter of {self.source}:", name, [*self.defaults] or ["(it has none)"])
        for name, argument in self.arguments.items():
            is_variadic = argument.kind in (Parameter.VAR_KEYWORD, Parameter.VAR_POSITIONAL)
            if argument.default is Parameter.empty and not is_variadic and name not in (*self.needs, *self.parameters):
                error = unknown_name_error("argument", name, dict.fromkeys([*self.OFFERED, *self.FIELD_NAMES]))
                raise InputError(
                    f"{self.source}: {error} If it is a parameter, give it a default or list it in `parameters`."
                )

    @cached_property
    def arguments(self) -> dict[str, Parameter]:
        return dict(inspect.signature(self.function).parameters)

    def is_unbound(self, argument: Parameter) -> bool:
        """Whether the user has left the argument's value to the framework."""
        has_no_value = argument.default is Parameter.empty or argument.default is None
        return has_no_value and argument.name not in self.parameters

    def is_supplied(self, argument: Parameter) -> bool:
        return argument.name in self.OFFERED or (argument.name in self.FIELD_NAMES and self.is_unbound(argument))

    @cached_property
    def needs(self) -> tuple[str, ...]:
        """The arguments that the framework supplies."""
        return tuple(name for name, argument in self.arguments.items() if self.is_supplied(argument))

    def list_missing_fields(self, fields: Collection[str]) -> list[str]:
        """The fields that it requires and that are not in `fields`. One that defaults to None is optional."""
        requested = (name for name in self.needs if name in self.FIELD_NAMES and name not in self.OFFERED)
        return [name for name in requested if name not in fields and self.arguments[name].default is not None]

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: argument.default for name, argument in self.arguments.items() if name not in self.needs}

    @cached_property
    def shipped(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith("simstudy.")

    @property
    def summary(self) -> str:
        """The first line of the docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @property
    def spec(self) -> str | dict[str, Any]:
        """What a user would write to request it again."""
        if not self.parameters and self.name == self.source.rpartition(":")[2]:
            return self.source
        return {"name": self.source, "label": self.name, "parameters": dict(self.parameters)}
