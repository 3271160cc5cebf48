"""The data files that plug-ins read while they ran. Results are recomputed when one of them changes."""

import json
from collections.abc import Mapping
from typing import TypedDict

from simstudy.core.progress import print_notice
from simstudy.core.user_files import FileDigests, compute_file_digest
from simstudy.results.cells import Cells
from simstudy.results.format import Chunk

ATTRIBUTE = "input_files"


class Record(TypedDict):
    """A file's digest, and the stored results that depend on it."""

    digest: str
    detectors: list[str]
    conditions: list[str]


class InputFileTracker:
    """A file counts for every plug-in of the run that read it, because they may share a cached loader."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.records: dict[str, Record] = json.loads(cells.attrs.get(ATTRIBUTE, "{}"))
        self.read_by_generator: dict[str, bool] = {}  # for the files of this run
        self.detectors: set[str] = set()

    def discard_stale_results(self) -> None:
        for path, record in list(self.records.items()):
            if compute_file_digest(path) != record["digest"]:
                print_notice(f"{path} has changed since a plug-in read it: the results that used it are recomputed.")
                self.cells.discard(detector=record["detectors"])
                self.cells.discard(condition=record["conditions"])
                del self.records[path]
        self._store()

    def record_chunk(self, chunk: Chunk, files_by_plugin: Mapping[str, FileDigests]) -> bool:
        """Returns whether the records changed, and so must be saved before `chunk` is."""
        self.detectors |= files_by_plugin.keys() & chunk.detectors
        for plugin, digests in files_by_plugin.items():
            for path, digest in digests.items():
                record = self.records.setdefault(path, Record(digest=digest, detectors=[], conditions=[]))
                if record["digest"] != digest:
                    record["digest"] = "modified during a run"
                self.read_by_generator[path] = self.read_by_generator.get(path, False) or plugin not in chunk.detectors
        for path, is_generator_input in self.read_by_generator.items():
            record = self.records[path]
            record["detectors"] = sorted(self.detectors.union(record["detectors"]))
            if is_generator_input and chunk.condition not in record["conditions"]:
                record["conditions"].append(chunk.condition)
        return self._store()

    def _store(self) -> bool:
        previous = self.cells.attrs.get(ATTRIBUTE, "{}")
        self.cells.attrs[ATTRIBUTE] = current = json.dumps(self.records)
        return bool(current != previous)
