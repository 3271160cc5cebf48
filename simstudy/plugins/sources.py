"""The source code that a plug-in may run: its module, and the user's modules that this one imports."""

import ast
import importlib.util
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from simstudy.core.code_objects import NAMESPACE_BUILTINS
from simstudy.core.user_files import is_user_module

type Namespace = Mapping[str, Any]

# With one of these, code can reach a definition without naming it.
NAMESPACE_LOOKUPS = NAMESPACE_BUILTINS | {"modules", "__globals__", "f_globals"}
ATTRIBUTE_LOOKUPS = frozenset({"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "getmembers"})


def _iter_names(statement: ast.AST) -> Iterator[str]:
    for node in ast.walk(statement):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.Constant(value=str(name)):
                yield name


def _iter_imports(statement: ast.AST, package: str | None) -> Iterator[str]:
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                yield (module := importlib.util.resolve_name("." * node.level + (node.module or ""), package))
                yield from (f"{module}.{alias.name}" for alias in node.names)


def _get_defined_name(statement: ast.stmt) -> str | None:
    """The name that a statement binds, if the statement has no other effect on import."""
    match statement:
        case ast.FunctionDef(name=name, decorator_list=decorators):
            is_ours = (ast.unparse(each).startswith(("simstudy.", "detector", "shared_fit")) for each in decorators)
            return name if all(is_ours) else None
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return None if any(isinstance(node, ast.Call) for node in ast.walk(value)) else name
    return None


def _parse_statements(namespace: Namespace) -> list[ast.stmt]:
    """A module's statements, without its docstring and the block that runs only in a script."""
    try:
        body = ast.parse(Path(namespace.get("__file__") or "").read_bytes()).body
    except OSError, SyntaxError:
        return []  # the loaded code is not this file's, and is hashed by value
    return [each for each in body if not ast.unparse(each).startswith(("if __name__ == '__main__':", "'"))]


def describe_sources(namespaces: Iterable[Namespace], used_names: Iterable[str]) -> list[Any]:
    """The syntax trees of these modules and their imports, without the definitions that nothing used refers to."""
    modules = {namespace["__name__"]: namespace for namespace in namespaces}
    pending = {name: _parse_statements(namespace) for name, namespace in modules.items()}
    names, included = set(used_names), dict[ast.stmt, str]()
    while reached := [
        (module, statement)
        for module, statements in pending.items()
        for statement in statements
        if statement not in included
        and (_get_defined_name(statement) in {None, *names} or names & (NAMESPACE_LOOKUPS | ATTRIBUTE_LOOKUPS))
    ]:
        for module, statement in reached:
            included[statement] = ast.dump(statement)
            names.update(_iter_names(statement))
            for name in _iter_imports(statement, modules[module].get("__package__")):
                names.add(name.rpartition(".")[2])
                if name in sys.modules and name not in {"__main__", *modules} and is_user_module(name):
                    modules[name] = vars(sys.modules[name])
                    pending[name] = _parse_statements(modules[name])
    return [
        [[included[each] for each in pending[name] if each in included], modules[name].get("__data_digests__", [])]
        for name in sorted(modules)
    ]
