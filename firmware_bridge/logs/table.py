"""Columns of numbers from a text file, as programs and spreadsheets save it, in chunks."""

import csv
import gzip
import math
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import numpy as np
import orjson

from ...onboard import DinsioError
from ...onboard.run_folder import HEADERS, SUMMARY_FILE, TRAJECTORY_FILE
from ...onboard.units import Array

HEAD_CHARS = 1 << 16  # the header and the first row of numbers lie within these
CHUNK_CHARS = 1 << 18
MIN_COLUMNS = 4  # time and one vector
SEPARATORS = "\t;|, "  # in order of precedence: a comma may be a decimal mark, and a space padding
COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")  # but not a spreadsheet's #DIV/0!
UNIT = re.compile(r"[\[(].*[\])]|-?|[mnuµμ]?s|sec|[mc]?m|m?g|dps|deg|rad|.*/s.{0,2}", re.IGNORECASE)
BLANKS = {"", "-", "na", "n/a", "#n/a", "null", "none"}


class Table:
    """A text file's column `names` (lower case; none without a header), their `units`, and its rows."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_run_file = path.name in (*HEADERS, TRAJECTORY_FILE) and (path.parent / SUMMARY_FILE).is_file()
        with self._open() as file:
            head = file.read(HEAD_CHARS).rstrip("\0")
        lines = head.split("\n")
        self._skipped, self._separator = _first_row(lines)
        if "\0" in "".join(lines[: self._skipped]):
            raise DinsioError(f"{path} is neither UTF-8 text nor a log format that dinsio reads")
        body = "\n".join(lines[self._skipped :])
        self._decimal_comma = not re.search(r"\d\.\d", body) and ('"' in body or self._separator != ",")
        self.width = len(_trimmed(_split(body.partition("\n")[0], self._separator)))  # of the first row
        self.names, self.units = _header(lines[: self._skipped], self._separator, self.width)

    def find(self, names: Sequence[str]) -> list[int] | None:
        """The indices of these columns, if it has them all."""
        if not set(names) <= set(self.names):
            return None
        for name in names:
            if self.names.count(name) > 1:
                raise DinsioError(f"{self.path} has more than one column named {name}")
        return [self.names.index(name) for name in names]

    def read(self, columns: Sequence[int]) -> Array:
        return np.concatenate([np.empty((0, len(columns))), *self.chunks(columns)])

    def chunks(self, columns: Sequence[int]) -> Iterator[Array]:
        """The given columns, of which the first is time. A row with no value in the others is left out."""
        width = max(self.width, len(self.names), max(columns) + 1)
        with self._open() as file:
            for _ in range(self._skipped):
                file.readline()
            line_number = self._skipped + 1
            while text := file.read(CHUNK_CHARS) + file.readline(CHUNK_CHARS):
                whole, end, last = text.rpartition("\n")
                lines = whole.count("\n") + 1
                clean = self._parse_clean(whole, lines, width)
                rows = self._parse(whole, columns, width, line_number) if clean is None else clean[:, columns]
                line_number += lines if end else 0
                # A run's writer ends every line, so there a line without its end was torn by a power cut.
                if len(_split(last, self._separator)) >= width and not self.is_run_file:
                    rows = np.concatenate([rows, self._parse(last, columns, width, line_number)])
                if len(rows):
                    yield rows

    def _parse_clean(self, text: str, lines: int, width: int) -> Array | None:
        """Rows of plain numbers are nearly a JSON array, which orjson reads exactly and far faster than loadtxt."""
        if '"' in text or "r" in text or "s" in text or (self._separator != "," and "," in text):
            return None  # strings, true and false, or decimal commas
        cells = text.replace(self._separator, ",").replace("nan", "null").replace("\n", ",null,")
        try:
            values = orjson.loads(f"[{cells},null]")
            rows = np.fromiter(values, float, len(values)).reshape(lines, width + 1)
        except (ValueError, TypeError):
            return None
        return rows[:, :width] if np.isnan(rows[:, width]).all() else None  # each line's end is where it belongs

    def _parse(self, text: str, columns: Sequence[int], width: int, first_line: int) -> Array:
        rows = []
        for number, line in enumerate(text.split("\n"), first_line):
            cells = _split(line, self._separator)
            try:
                if len(cells) == width and "\0" not in line and line[0] != "#":
                    rows.append([float(cells[column]) for column in columns])
                    continue
            except ValueError:
                pass
            if row := self._parse_odd_row(line, _trimmed(cells), columns, width, number):
                rows.append(row)
        return np.array(rows).reshape(-1, len(columns))

    def _parse_odd_row(
        self, line: str, cells: list[str], columns: Sequence[int], width: int, number: int
    ) -> list[float] | None:
        has_values = any(_is_number(cell) or cell == "null" for cell in cells[1:])
        if "\0" in line or COMMENT.match(line) or not has_values:
            return None  # torn, a comment, empty, a note, or the header again
        count = len(_split(line, self._separator))
        if len(cells) > width or count < min(width, self.width):
            raise DinsioError(f"{self.path}, line {number}: {count} cells where the other rows have {width}")
        wanted = [cells[column].strip() if column < len(cells) else "" for column in columns]
        if not any(wanted[1:]):
            return None
        row = []
        for cell in wanted:
            try:
                row.append(float(cell.replace(",", ".") if self._decimal_comma else cell))
            except ValueError:
                if cell.lower() not in BLANKS:
                    raise DinsioError(f"{self.path}, line {number}: {cell[:40]!r} is not a plain number") from None
                row.append(math.nan)
        return row

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        with self.path.open("rb") as file:
            opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig", errors="replace") as file:
                yield file
        except (EOFError, zlib.error, gzip.BadGzipFile, csv.Error) as error:
            raise DinsioError(f"{self.path} is damaged: {error}") from error


def name_and_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as "#Timestamp [ns]"."""
    name, unit, *_ = *re.split(r"[\[\]()]", heading.lower()), ""
    return name.strip().lstrip("#% "), unit.strip()


def _header(lines: list[str], separator: str, width: int) -> tuple[list[str], list[str]]:
    """Names and units from the last line above the rows that has a name for each column. Units may have a line."""
    units: list[str] = []
    for line in reversed(lines):
        line = re.sub(r" (?=[\[(])", "", line.lstrip("#% "))  # "t [s]" is one heading, even between spaces
        cells = [cell.strip() for cell in _trimmed(_split(line, separator))]
        if len(cells) < max(width, MIN_COLUMNS) or any(map(_is_number, cells)):
            continue
        if all(UNIT.fullmatch(cell) for cell in cells):
            units = [cell.strip("[]()").lower() for cell in cells]
        elif separator != " " or width in (0, len(cells)):
            names, own = zip(*map(name_and_unit, cells), strict=True)
            return list(names), [stated or below for stated, below in zip(own, units + [""] * len(own), strict=False)]
    return [], []


def _first_row(lines: list[str]) -> tuple[int, str]:
    """The index and separator of the first line that is a row of numbers. Without one, the table is empty."""
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            cells = [cell for cell in _split(line, separator) if cell.strip()]
            numbers = sum(map(_is_number, cells))
            is_prose = separator == " " and 2 * numbers <= len(cells)
            if numbers >= MIN_COLUMNS and not is_prose and not COMMENT.match(line):
                return index, separator
    return len(lines), next((separator for separator in SEPARATORS if separator in lines[0]), ",")


def _split(line: str, separator: str) -> list[str]:
    if '"' in line and "\0" not in line:
        return next(csv.reader([line[:HEAD_CHARS]], delimiter=separator, skipinitialspace=True))
    return line.split(None if separator == " " else separator)


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _is_number(cell: str) -> bool:
    try:
        float(cell.replace(",", "."))
    except ValueError:
        return False
    return True
