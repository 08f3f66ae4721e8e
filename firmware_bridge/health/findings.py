"""What a check has to say about one topic."""

from dataclasses import dataclass, field
from typing import Any, Literal

from ...onboard.units import Array

Level = Literal["ok", "warning", "fault"]


@dataclass(frozen=True)
class Finding:
    topic: str
    level: Level  # only a fault makes a log unfit
    message: str  # what was found and, unless it is ok, what to do
    values: dict[str, Any] = field(default_factory=dict)  # its figures; times count from the first sample


def describe_times(times_s: Array, most: int = 3) -> str:
    """Rows of start and end in words."""
    listed = ", ".join(f"{start:.1f} to {end:.1f} s" for start, end in times_s[:most])
    return listed + (f" and {len(times_s) - most} more" if len(times_s) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
