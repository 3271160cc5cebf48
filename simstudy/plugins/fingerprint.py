"""A hash of all that a user's function depends on, so that its stored results are recomputed after any edit.

It has two parts. The source files cover code however it is reached. The values cover what no file holds:
a notebook's functions, closures, parameters, and globals that were assigned after import.
"""

import functools
import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from types import CodeType, FunctionType, ModuleType
from typing import Any

from simstudy.core.code_objects import has_dynamic_lookup, list_names, list_operands
from simstudy.core.parcel import CACHED_FUNCTION_TYPE
from simstudy.core.user_files import compute_file_digest, is_user_module, track_user_imports
from simstudy.errors import InputError
from simstudy.plugins.sources import ATTRIBUTE_LOOKUPS, Namespace, describe_sources

# Native code or another program opens these, which raises no audit event.
EXTERNAL_SUFFIXES = (".nc", ".h5", ".hdf5", ".parquet", ".feather", ".onnx", ".safetensors", ".so", ".R", ".rds")


def _import_local_modules(function: FunctionType) -> Iterator[ModuleType]:
    """The modules that a function imports in its own body."""
    package = function.__globals__.get("__package__")
    for name in sorted(list_operands(function, "IMPORT_NAME")):
        for full_name in filter(None, (name, package and f"{package}.{name}".rstrip("."))):
            with suppress(Exception):  # the function will raise it, as a counted failure
                yield importlib.import_module(full_name)


def _get_version(module_name: str | None) -> str:
    package = sys.modules.get(str(module_name).partition(".")[0])
    return str(getattr(package, "__dict__", {}).get("__version__", ""))


class _Describer:
    """Reduces objects to plain values, by the pickle protocol, but with the user's code by value."""

    def __init__(self) -> None:
        self.visited: dict[int, tuple[int, Any]] = {}
        self.namespaces: dict[str, Namespace] = {}
        self.modules: list[ModuleType] = []
        self.names: set[str] = set()
        self.external_files: set[str] = set()

    def describe(self, value: Any) -> Any:
        if isinstance(value, str | PurePath) and str(value).endswith(EXTERNAL_SUFFIXES):
            self.external_files.add(str(value))
        if type(value) in (type(None), bool, int, float, complex, str) or isinstance(value, PurePath):
            return repr(value)
        if type(value) in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if type(value) is tuple:
            return [self.describe(part) for part in value]
        if type(value) in (set, frozenset):
            return [self.describe(part) for part in sorted(value, key=repr)]
        if id(value) in self.visited:
            return self.visited[id(value)][0]
        self.visited[id(value)] = len(self.visited), value
        return self.describe(self._get_parts(value))

    def _get_parts(self, value: Any) -> Any:
        match value:
            case CodeType():
                return value.co_code, value.co_names, value.co_varnames, value.co_consts
            case ModuleType() if is_user_module(value.__name__):
                self.modules.append(value)
                self.namespaces[value.__name__] = vars(value)
                return value.__name__
            case ModuleType():
                return value.__name__, _get_version(value.__name__)
            case FunctionType() if is_user_module(value.__module__):
                return self.get_function_parts(value)
            case FunctionType():
                closure = _get_closure(value) if "<locals>" in value.__code__.co_qualname else ()
                return value.__module__, value.__qualname__, closure, _get_version(value.__module__)
            case type() if is_user_module(value.__module__):
                members = vars(value).items()
                return value.__bases__, *(pair for pair in members if callable(pair[1]) or not _is_internal(pair[0]))
            case type():
                return value.__module__, value.__qualname__, _get_version(value.__module__)
            case property():
                return value.fget
            case functools.cached_property():
                return value.func
        return self._get_instance_parts(value)

    def _get_instance_parts(self, value: Any) -> Any:
        if isinstance(value, CACHED_FUNCTION_TYPE) and is_user_module(value.__module__):
            value.cache_clear()  # it may hold the old content of a data file
        if not is_user_module(type(value).__module__):
            if hasattr(value, "__wrapped__"):  # a Numba dispatcher, for one, pickles with a random id
                return type(value), value.__wrapped__
            if type(value).__module__.startswith("scipy.stats") and hasattr(value, "kwds"):
                return type(value.dist), value.dist.name, value.args, value.kwds  # without its random state
            if isinstance(value, Mapping):
                return tuple(value.items())
        try:
            reduced = value.__reduce_ex__(4)
            return tuple(tuple(part) if isinstance(part, Iterator) else part for part in reduced)
        except Exception:
            return type(value), getattr(value, "__dict__", None)  # an open file or a lock

    def get_function_parts(self, function: FunctionType) -> Any:
        namespace = function.__globals__
        names = list_names(function)
        if has_dynamic_lookup(function):
            names |= {name for name in namespace if not _is_internal(name)}
        self.names |= names | {function.__name__}
        self.namespaces[namespace.get("__name__", "__main__")] = namespace
        global_names = sorted(filter(str.isidentifier, names & namespace.keys() - {"__file__"}))
        used = tuple((name, eval(name, namespace)) for name in global_names)  # eval resolves a lazy import
        state = function.__defaults__, function.__kwdefaults__, vars(function), _get_closure(function)
        return function.__code__, state, used, tuple(_import_local_modules(function))

    def describe_module_attributes(self) -> Iterator[Any]:
        """The attributes that the code names, of the user's modules that it holds as objects."""
        described = set[tuple[str, str]]()
        while pending := [
            (module, name)
            for module in self.modules
            for name in sorted(vars(module))
            if (module.__name__, name) not in described and not _is_internal(name)
            if name in self.names or self.names & ATTRIBUTE_LOOKUPS
        ]:
            for module, name in pending:
                described.add((module.__name__, name))
                yield name, self.describe(getattr(module, name))

    def compute_external_digests(self) -> list[str]:
        sources = [file for namespace in self.namespaces.values() if (file := namespace.get("__file__"))]
        directories = [Path(), *(Path(source).parent for source in sources)]
        paths = (str(directory / name) for directory in directories for name in self.external_files)
        return sorted(set(map(compute_file_digest, paths)) - {""})


def _is_internal(name: str) -> bool:
    return name.startswith(("__", "_abc"))


def _get_closure(function: FunctionType) -> tuple[Any, ...]:
    contents = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            contents.append(cell.cell_contents)
    return tuple(contents)


def fingerprint(function: Any, parameters: Mapping[str, Any]) -> str:
    """Changes with the function, or any helper or value that it uses; not with comments or unrelated functions."""
    describer, root = _Describer(), getattr(function, "func", function)
    try:
        with track_user_imports():
            # A function from an installed package is hashed by value too.
            root_parts = describer.get_function_parts(root) if isinstance(root, FunctionType) else None
            values = describer.describe((root_parts, function, tuple(sorted(parameters.items()))))
            attributes = list(describer.describe_module_attributes())
    except ImportError as error:
        raise InputError(f"A lazy import of {getattr(function, '__name__', function)} fails: {error}") from error
    # A script's source also holds its call of `run`, whose arguments may change.
    namespaces = [namespace for name, namespace in describer.namespaces.items() if name != "__main__"]
    description = (
        values,
        attributes,
        describe_sources(namespaces, describer.names),
        describer.compute_external_digests(),
    )
    return hashlib.sha256(repr(description).encode()).hexdigest()[:32]
