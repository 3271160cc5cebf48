"""Which modules and files are the user's own, and which of them a plug-in reads."""

import functools
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

type FileDigests = dict[str, str]

LIBRARY_DIRECTORIES = tuple(
    {sysconfig.get_path(kind) + os.sep for kind in ("stdlib", "purelib", "platlib")}
    | {str(Path(__file__).parents[1]) + os.sep, "/dev/", "/proc/", "/sys/", "/etc/"}
)
# They open source files to import them or to print a traceback.
SOURCE_READERS = ("importlib._bootstrap_external", "_frozen_importlib_external", "tokenize")


def is_user_file(path: str) -> bool:
    return not path.startswith(LIBRARY_DIRECTORIES) and {"site-packages", "__pycache__"}.isdisjoint(Path(path).parts)


def is_user_module(name: str | None) -> bool:
    """Whether a module is the user's own, which may be edited and which workers may lack."""
    if not name or name.partition(".")[0] == "simstudy":
        return False
    module = sys.modules.get(name)
    namespace = getattr(module, "__dict__", {})
    if file := namespace.get("__file__"):
        return name == "__main__" or (file.endswith(".py") and is_user_file(file))
    return module is None or name == "__main__" or any(map(is_user_file, namespace.get("__path__", ())))


def compute_file_digest(path: str) -> str:
    """SHA-256, or an empty string if `path` is not a readable file."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113 (never raises)
        return ""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileLog:
    """The user's files that were opened or imported while this log was active."""

    def __init__(self) -> None:
        self.read_paths: set[str] = set()
        self.written_paths: set[str] = set()
        self.imported_paths: set[str] = set()

    def list_inputs(self) -> list[str]:
        """The files that were read and not written: a log or a cache is no input."""
        return sorted(filter(is_user_file, self.read_paths - self.written_paths))


active_file_logs: list[FileLog] = []


def _is_import_side_effect(frame: FrameType | None) -> bool:
    """Whether `frame` reads source code, or runs the first import of a library, which may open its own data."""
    if frame and frame.f_globals.get("__name__") in SOURCE_READERS:
        return True
    while frame and not (name := frame.f_globals.get("__name__", "")).startswith("simstudy."):
        if frame.f_code.co_name == "<module>":
            return not is_user_module(name)
        frame = frame.f_back
    return False


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not active_file_logs or event not in ("open", "exec", "sqlite3.connect"):
        return
    log, target = active_file_logs[-1], arguments[0]
    if event == "exec":
        if getattr(target, "co_filename", "").endswith(".py"):
            log.imported_paths.add(os.path.abspath(target.co_filename))  # noqa: PTH100
    elif isinstance(target, str | bytes | os.PathLike) and not _is_import_side_effect(sys._getframe(1)):
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_CREAT)
        (log.written_paths if is_write else log.read_paths).add(os.path.abspath(os.fsdecode(target)))  # noqa: PTH100


@functools.cache
def install_audit_hook() -> None:
    """An audit hook cannot be removed, so only a process that runs a user's code gets one."""
    sys.addaudithook(_handle_audit_event)


@contextmanager
def log_files() -> Iterator[FileLog]:
    install_audit_hook()
    active_file_logs.append(log := FileLog())
    try:
        yield log
    finally:
        active_file_logs.remove(log)


# The user's modules that plug-ins imported, with their source files and the data files that they read on import.
_imported_modules: dict[str, FileDigests] = {}


def record_imports(log: FileLog) -> None:
    """Store the files that the modules imported under `log` depend on."""
    if sources := set(filter(is_user_file, log.imported_paths)):
        data_files = {path: compute_file_digest(path) for path in log.list_inputs() if path not in sources}
        for name, module in list(sys.modules.items()):
            namespace = vars(module) if isinstance(module, ModuleType) else {}
            if name != "__main__" and (source := namespace.get("__file__")) in sources:
                namespace["__data_digests__"] = sorted(data_files.values())
                _imported_modules[name] = data_files | {source: compute_file_digest(source)}


def unload_modified_modules() -> None:
    """If a file of any recorded module was modified, unload them all: each may hold objects of another."""
    digests = {pair for files in _imported_modules.values() for pair in files.items()}
    if any(compute_file_digest(path) != digest for path, digest in digests):
        for name in _imported_modules:
            sys.modules.pop(name, None)
        _imported_modules.clear()


@contextmanager
def track_user_imports() -> Iterator[None]:
    """Import the user's code as it is on disk now, and record the data files that it reads on import."""
    unload_modified_modules()
    # Cached bytecode would hide an edit of the same size within the same second.
    previous_setting, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    with log_files() as log:
        try:
            yield
        finally:
            sys.dont_write_bytecode = previous_setting
            record_imports(log)
