"""Calls into users' code. Each is published, so that a supervisor can name the plug-in that hangs or crashes."""

import mmap
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from simstudy.core.user_files import FileLog, active_file_logs, install_audit_hook

BUFFER_BYTE_COUNT = 1024


class PluginExitError(RuntimeError):
    """A plug-in called `sys.exit`, or terminated its process."""


class PluginCall(NamedTuple):
    replication: int
    name: str


@dataclass
class CallLog:
    """The plug-in calls of one task.

    Attributes:
        buffer: holds the current call, in memory that another process can read.
        crashes: the message of each call that is known to terminate the process. It is not made again.
        file_logs: the files that each plug-in opened.
    """

    buffer: mmap.mmap = field(default_factory=lambda: mmap.mmap(-1, BUFFER_BYTE_COUNT))
    crashes: Mapping[PluginCall, str] = frozendict()
    file_logs: defaultdict[str, FileLog] = field(default_factory=lambda: defaultdict(FileLog))
    replication: int = 0
    current_name: str = ""

    def publish(self, name: str) -> None:
        self.current_name = name
        text = f"{self.replication} {name}".encode()[: BUFFER_BYTE_COUNT - 1] + b"\0" if name else b"\0"
        self.buffer[: len(text)] = text


def read_current_call(buffer: mmap.mmap) -> PluginCall | None:
    replication, _, name = buffer[:].partition(b"\0")[0].decode(errors="replace").partition(" ")
    return PluginCall(int(replication), name) if name and replication.isdecimal() else None


_active_logs: list[CallLog] = []


@contextmanager
def log_plugin_calls(log: CallLog) -> Iterator[CallLog]:
    _active_logs.append(log)
    try:
        yield log
    finally:
        _active_logs.remove(log)


def begin_replication(replication: int) -> None:
    if _active_logs:
        _active_logs[-1].replication = replication


def call_plugin[T](name: str, function: Callable[..., T], /, **arguments: Any) -> T:
    """`function(**arguments)`, where `sys.exit` or a known crash raises `PluginExitError`."""
    log = _active_logs[-1] if _active_logs else None
    if log:
        if log.crashes and (message := log.crashes.get(PluginCall(log.replication, name))):
            raise PluginExitError(message)
        caller = log.current_name
        log.publish(name)
        install_audit_hook()
        active_file_logs.append(log.file_logs[name])
    try:
        return function(**arguments)
    except SystemExit as error:
        raise PluginExitError(f"{name} called sys.exit({error.code!r})").with_traceback(error.__traceback__) from None
    finally:
        if log:
            active_file_logs.pop()
            log.publish(caller)
