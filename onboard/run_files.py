"""The open files of a new run folder, kept consistent through a full disk and a power cut."""

import os
from io import FileIO
from pathlib import Path

import orjson

from . import run_folder
from .errors import DinsioError
from .run_folder import HEADERS, Summary

SPARE_FILE, SPARE_BYTES = ".summary.json", 32768  # room kept for the final summary, in case the disk fills


class RunFiles:
    def __init__(self, folder: Path, summary: Summary, model: Path | None) -> None:
        run_folder.require_unused(folder)
        self.folder, self._made_folder = folder, not folder.exists()
        self._files: dict[str, FileIO] = {}
        self._unsynced: set[FileIO] = set()
        texts = {run_folder.SUMMARY_FILE: _as_json(summary), run_folder.IMU_FILE: b"", SPARE_FILE: bytes(SPARE_BYTES)}
        if model is not None:
            texts[run_folder.MODEL_FILE] = model.read_bytes()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.append(texts)
        except OSError as error:
            self.remove()
            raise DinsioError(f"cannot write a run to {folder}: {error.strerror}") from error

    def append(self, texts: dict[str, bytes]) -> None:
        """Add to every named file, or on failure to none, so that they agree and end in whole lines."""
        sizes: dict[str, int] = {}
        try:
            for name, text in texts.items():
                if name not in self._files:
                    self._files[name] = FileIO(self.folder / name, "x")
                sizes[name] = self._files[name].tell()
                _write_all(self._files[name], text if sizes[name] else HEADERS.get(name, b"") + text)
        except OSError:
            for name, size in sizes.items():
                self._truncate(name, size)
            raise
        self._unsynced.update(self._files[name] for name in texts)

    def sync(self) -> None:
        if self._unsynced:
            while self._unsynced:
                os.fsync(self._unsynced.pop().fileno())
            self._sync_names()

    def close(self, summary: Summary) -> None:
        """Swap in the final summary. At every instant summary.json is whole."""
        spare = self._files[SPARE_FILE]
        try:
            spare.seek(0)
            _write_all(spare, _as_json(summary))
            spare.truncate()
            os.fsync(spare.fileno())
        finally:
            for file in self._files.values():
                file.close()
        (self.folder / SPARE_FILE).replace(self.folder / run_folder.SUMMARY_FILE)
        self._sync_names()

    def remove(self) -> None:
        """Delete what this object created, and nothing else."""
        for name in list(self._files):
            self._truncate(name, 0)
        if self._made_folder and self.folder.is_dir() and not any(self.folder.iterdir()):
            self.folder.rmdir()

    def _truncate(self, name: str, size: int) -> None:
        if size:
            self._files[name].truncate(self._files[name].seek(size))
        else:
            self._files.pop(name).close()
            (self.folder / name).unlink(missing_ok=True)

    def _sync_names(self) -> None:
        if os.name == "posix":
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _as_json(summary: Summary) -> bytes:
    return orjson.dumps(summary, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY)


def _write_all(file: FileIO, text: bytes) -> None:
    rest = memoryview(text)
    while rest:
        rest = rest[file.write(rest) :]
