"""Results as tables, which print as Markdown and serialise as they are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float  # over seeds, or NaN for one


@dataclass(frozen=True)
class Range:
    lowest: float
    highest: float


@dataclass(frozen=True)
class Several:
    values: Sequence[float]
    decimals: int = 2


Cell = str | int | float | Spread | Range | Several | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    note: str = ""

    def markdown(self) -> str:
        lines = [self.columns, ["---"] * len(self.columns), *([_text(cell) for cell in row] for row in self.rows)]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(filter(None, (f"**{self.title}**", body, self.note)))


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def at_most(figure: float, limit: float | None) -> Cell:
    """A must or a goal, and whether the figure meets it."""
    if limit is None:
        return None
    return f"{limit:g}" if math.isnan(figure) else f"{limit:g}: {verdict(figure <= limit)}"


def within(figures: Range, lowest: float, highest: float) -> Cell:
    limits = f"{lowest:g} to {highest:g}"
    is_met = lowest <= figures.lowest and figures.highest <= highest
    return limits if math.isnan(figures.lowest) else f"{limits}: {verdict(is_met)}"


def _text(cell: Cell) -> str:
    match cell:
        case Spread(mean, std):
            return " ± ".join(filter(None, (_text(mean), _text(std))))
        case Range(lowest, highest):
            return "" if math.isnan(lowest) else f"{lowest:.2f} to {highest:.2f}"
        case Several(values, decimals):
            return " / ".join("none" if math.isnan(value) else f"{value:.{decimals}f}" for value in values)
        case float():
            return "" if math.isnan(cell) else f"{cell:.3f}" if abs(cell) < 100 else f"{cell:.0f}"
        case _:
            return "" if cell is None else str(cell).replace("|", "\\|")
