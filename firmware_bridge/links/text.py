"""Timestamped lines of numbers from a microcontroller."""

import math
import operator
import time
from collections import Counter
from functools import reduce

import numpy as np

from ...onboard import Batch, DinsioError
from ..logs.conventions import TIME_UNITS, LogOptions
from ..logs.guard import Guard
from . import serial_port
from .clock import DeviceClock, Sample
from .frames import Frame
from .inbox import Inbox
from .options import LinkOptions

SEPARATORS = bytes.maketrans(b",;", b"  ")
LONGEST_LINE = 1024
SURVEY_S, SURVEY_LINES = 0.6, 8  # long enough for the guard to judge the first batch
COUNTER_WRAP = 2**32


class LineDecoder:
    """Cuts bytes into lines, and lines into a stamp and six readings."""

    def __init__(self, columns: list[int]) -> None:
        self.width: int | None = None  # once known, a line with more or fewer fields is damaged
        self.needs_checksum = False
        self._pick = operator.itemgetter(*columns)
        self._rest: bytes | None = None  # None inside a line whose start we missed

    def restart(self) -> None:
        self._rest = None

    def lines(self, data: bytes) -> list[bytes]:
        *lines, rest = ((self._rest or b"") + data).replace(b"\r", b"\n").split(b"\n")
        if self._rest is None:
            if not lines:
                return []
            del lines[0]
        self._rest = rest if len(rest) <= LONGEST_LINE else None
        return [line for line in lines if line]

    def numbers(self, line: bytes) -> tuple[float, ...] | None:
        """The seven numbers, or None for a damaged line or a message."""
        text, star, checksum = line.partition(b"*")
        if (star or self.needs_checksum) and checksum.strip().upper() != b"%02X" % reduce(operator.xor, text, 0):
            return None
        fields = split_fields(text)
        try:
            return tuple(map(float, self._pick(fields))) if self.width in (None, len(fields)) else None
        except (IndexError, ValueError):
            return None


def split_fields(line: bytes) -> list[bytes]:
    return line.partition(b"*")[0].translate(SEPARATORS).split()


class TextLink(serial_port.SerialLink):
    def __init__(self, address: str, options: LinkOptions, declared: LogOptions) -> None:
        super().__init__(address, options)
        columns = declared.columns or tuple("1234567")
        if not all(column.isdecimal() and int(column) > 0 for column in columns):
            raise DinsioError("a text link has no header: give --columns as numbers from 1, as in 1,5,6,7,2,3,4")
        self._declared = declared
        self._decoder = LineDecoder([int(column) - 1 for column in columns])
        self._ticks_per_s = 1.0
        self._guard = Guard(address)

    def connect(self) -> None:
        super().connect()
        self._decoder.restart()
        if self.vehicle is None:
            self._survey()
            self.vehicle = "a vehicle with a serial IMU"

    def receive(self) -> None:
        data, received_s = self.read()
        for line in self._decoder.lines(data):
            self._deliver(line, received_s)

    def take(self) -> Batch:
        batch = super().take()
        self._guard.inspect(batch.imu)
        return batch

    def _deliver(self, line: bytes, received_s: float) -> None:
        if numbers := self._decoder.numbers(line):
            self.inbox.put(Sample(numbers[0] / self._ticks_per_s, numbers[1:], received_s))

    def _survey(self) -> None:
        """Learn the lines' shape and rate from the first of them, and check what was declared."""
        lines, arrivals_s = self._first_lines()
        decoder = self._decoder
        decoder.width = Counter(len(split_fields(line)) for line in lines).most_common(1)[0][0]
        decoder.needs_checksum = sum(b"*" in line for line in lines) > len(lines) / 2
        if decoder.width != 7 and not self._declared.columns:
            raise DinsioError(
                f"{self.name} sends {decoder.width} fields a line: "
                "number its time, accelerometer and gyro with --columns T,AX,AY,AZ,GX,GY,GZ"
            )
        stamps = [numbers[0] for line in lines if (numbers := decoder.numbers(line))]
        period_s = self._period_s(stamps, (arrivals_s[-1] - arrivals_s[0]) / (len(lines) - 1))
        line_bytes = np.median([len(line) + 1 for line in lines])
        stream = f"lines of {line_bytes:.0f} bytes at {1 / period_s:.0f} Hz"
        self.require_baud(float(line_bytes / period_s), stream, "print fewer digits")

        frame = Frame(self._declared.conventions(), self.options.mount_deg)
        self.inbox = Inbox(frame, DeviceClock(period_s, COUNTER_WRAP / self._ticks_per_s))
        for line, received_s in zip(lines, arrivals_s, strict=True):
            self._deliver(line, received_s)

    def _first_lines(self) -> tuple[list[bytes], list[float]]:
        lines, arrivals_s, example = [], [], b""
        deadline_s = time.monotonic() + serial_port.PATIENCE_S + SURVEY_S
        while len(lines) < SURVEY_LINES or arrivals_s[-1] - arrivals_s[0] < SURVEY_S:
            if time.monotonic() > deadline_s:
                like = f" (one line was {example[:80].decode('ascii', 'replace')!r})" if example else ""
                advice = "and that each line has a timestamp, three accelerations and three rates"
                raise self.nothing_usable(f"steady lines of seven numbers{like}", advice)
            data, received_s = self.read()
            for line in self._decoder.lines(data):
                example = line
                if (numbers := self._decoder.numbers(line)) and math.isfinite(numbers[0]):
                    lines.append(line)
                    arrivals_s.append(received_s)
        return lines, arrivals_s

    def _period_s(self, stamps: list[float], host_period_s: float) -> float:
        """The sample period. The host's clock tells the stamps' unit, as the units lie a factor of 1000 apart."""
        steps = np.diff(stamps)
        if np.count_nonzero(steps > 0) < max(0.75 * len(steps), 1):
            raise DinsioError(
                f"the time on {self.name} does not advance from line to line: "
                "check --columns, and stamp each line in milliseconds or finer"
            )
        typical = np.percentile(steps[steps > 0], 50, method="lower")
        step = float(steps[(steps > typical / 2) & (steps < 1.6 * typical)].mean())  # without gaps and bad stamps
        unit = min(TIME_UNITS, key=lambda unit: abs(math.log(step / TIME_UNITS[unit] / host_period_s)))
        if self._declared.time_unit not in (None, unit):
            raise DinsioError(
                f"the stamps on {self.name} count {unit}, not {self._declared.time_unit}: fix --time-unit"
            )
        self._ticks_per_s = TIME_UNITS[unit]
        period_s = step / self._ticks_per_s
        if not 1 / 5 < period_s / host_period_s < 5:
            raise DinsioError(
                f"the stamps on {self.name} advance by {step:g} every {1e3 * host_period_s:.1f} ms, "
                f"which is none of {', '.join(TIME_UNITS)}: check --columns"
            )
        return period_s
