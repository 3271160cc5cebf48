"""Objects for workers, which cannot import the user's files."""

import functools
import inspect
import io
import pickle
import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

lazy import cloudpickle

from simstudy.core.code_objects import has_dynamic_lookup
from simstudy.core.user_files import is_user_module
from simstudy.errors import InputError

CACHED_FUNCTION_TYPE = type(functools.cache(len))


def _restore_cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _serialise(content: object, user_modules: set[str]) -> bytes:
    """Pickle `content` with the user's code by value, and add that code's modules to `user_modules`."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, FunctionType | type | ModuleType | CACHED_FUNCTION_TYPE):
                name = value.__name__ if isinstance(value, ModuleType) else value.__module__
                if is_user_module(name):
                    user_modules.add(name)
                    if name in sys.modules:
                        cloudpickle.register_pickle_by_value(sys.modules[name])
                    if isinstance(value, CACHED_FUNCTION_TYPE):  # cloudpickle sends these by name
                        return _restore_cached_function, (value.__wrapped__, value.cache_parameters())
                    if isinstance(value, ModuleType):
                        inspect.getmembers(value)  # resolves its lazy imports
                    elif isinstance(value, FunctionType) and has_dynamic_lookup(value):
                        dynamic_functions.append(value)
            return super().reducer_override(value)

    dynamic_functions: list[FunctionType] = []
    pickler = Pickler(stream := io.BytesIO())
    pickler.dump(content)
    # cloudpickle sends only the globals that a function names.
    pickler.dump([(function, _get_globals(function)) for function in dynamic_functions])
    return stream.getvalue()


def _get_globals(function: FunctionType) -> dict[str, Any]:
    return {name: value for name, value in function.__globals__.items() if not name.startswith("__")}


class Parcel[T]:
    """Serialises its content once. Fingerprint its functions first, which resolves their lazy imports."""

    def __init__(self, content: T) -> None:
        self.content = content
        self.user_modules: set[str] = set()

    @functools.cached_property
    def payload(self) -> bytes:
        try:
            return _serialise(self.content, self.user_modules)
        except Exception as error:
            raise InputError(f"A plug-in cannot be sent to the workers ({error}). Use n_jobs=1.") from error

    def __reduce__(self) -> tuple[Any, ...]:
        return load_parcel, (self.payload,)


@functools.lru_cache(maxsize=4)
def load_parcel(payload: bytes) -> Parcel[Any]:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    content = unpickler.load()
    for function, namespace in unpickler.load():
        function.__globals__.update(namespace)
        vars(sys.modules.setdefault(function.__module__, ModuleType(function.__module__))).update(namespace)
    return Parcel(content)
