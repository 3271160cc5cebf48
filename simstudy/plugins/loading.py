"""From a user's specification of a plug-in to the function itself."""

import importlib
import importlib.util
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from simstudy.core.user_files import track_user_imports
from simstudy.errors import InputError, unknown_name_error

type Function = Callable[..., Any]


def load_module(location: str) -> ModuleType:
    """The module of a file path or a dotted name."""
    with track_user_imports():
        return (
            _execute_file(Path(location).expanduser().resolve())
            if location.endswith(".py")
            else _import_module(location)
        )


def resolve_plugin(
    spec: Any, kind: str, shipped: Mapping[str, Function], load: Callable[[str], ModuleType] = load_module
) -> tuple[Function, str, str, dict[str, Any]]:
    """The function, label, source and parameters of a specification. `kind` names the plug-in in errors."""
    spec = dict(spec) if isinstance(spec, Mapping) else {"name": spec}
    for key in spec:
        if key not in ("name", "label", "parameters"):
            raise InputError(
                f"A {kind} is given as {{name: ..., label: ..., parameters: {{...}}, factors: {{...}}}}; "
                f"'{key}' is no part of that."
            )
    if "name" not in spec or not isinstance(parameters := spec.get("parameters") or {}, Mapping):
        raise InputError(f"The {kind} {spec} needs a name, and any parameters as a mapping.")
    if callable(function := spec["name"]):
        inner = getattr(function, "func", function)
        name = getattr(inner, "__name__", type(inner).__name__)
        source = name if shipped.get(name) is function else f"{_get_location(inner)}:{name}"
    else:
        source = str(function)
        function, name = _import_function(source, kind, shipped, load), source.rpartition(":")[2]
    return function, str(spec.get("label") or name), source, dict(parameters)


def _get_location(function: Function) -> str:
    """The file or module in which a command would find a function that was passed as an object."""
    module = getattr(function, "__module__", "__main__")
    file = getattr(inspect.getmodule(function), "__file__", None)
    return Path(file).name if module == "__main__" and file else module


def _import_function(
    source: str, kind: str, shipped: Mapping[str, Function], load: Callable[[str], ModuleType]
) -> Function:
    location, _, name = source.rpartition(":")
    if not location:
        if name.endswith(".py"):
            raise InputError(f"Name the function too: {name}:FUNCTION.")
        if name not in shipped:
            raise unknown_name_error(kind, name, shipped)
        return shipped[name]
    if location.endswith(".py") and not Path(location).expanduser().is_file():
        raise InputError(f"Cannot load the {kind} {source}: there is no file {location}.")
    try:
        module = load(location)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot load the {kind} {source}: {type(error).__name__}: {error}") from error
    if not callable(function := getattr(module, name, None)):
        function_names = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise unknown_name_error(f"function in {location}:", name, function_names)
    return typing.cast(Function, function)


def _import_module(name: str) -> ModuleType:
    if "" not in sys.path:
        sys.path.append("")  # `python -m simstudy` sees the working directory, and so must `simstudy`
    return importlib.import_module(name)


def _execute_file(path: Path) -> ModuleType:
    """Execute the file as it is now: a cached module or bytecode could hide an edit."""
    spec = importlib.util.spec_from_file_location("plugin_" + re.sub(r"\W", "_", path.stem), path)
    assert spec is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[module.__name__] = module
    if (directory := str(path.parent)) not in sys.path:
        sys.path.append(directory)  # for helper modules beside it
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module
