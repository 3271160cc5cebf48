"""What a function's bytecode refers to."""

import dis
from collections.abc import Iterator
from types import CodeType, FunctionType

# With one of these, code can reach a global without naming it.
NAMESPACE_BUILTINS = frozenset({"globals", "eval", "exec"})


def _iter_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_code_objects(constant)


def list_names(function: FunctionType) -> set[str]:
    """The names of the globals and attributes that a function uses."""
    return {name for code in _iter_code_objects(function.__code__) for name in code.co_names}


def list_operands(function: FunctionType, operation: str) -> set[str]:
    instructions = (each for code in _iter_code_objects(function.__code__) for each in dis.get_instructions(code))
    return {each.argval for each in instructions if each.opname == operation}


def has_dynamic_lookup(function: FunctionType) -> bool:
    """Whether a function may use any global of its module."""
    return bool(list_operands(function, "LOAD_GLOBAL") & NAMESPACE_BUILTINS) or {"sys", "modules"} <= list_names(
        function
    )
