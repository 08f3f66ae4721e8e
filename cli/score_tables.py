"""What `dinsio score` prints."""

from statistics import fmean

import click
import orjson
from rich import box
from rich.console import Console
from rich.table import Column, Table

from ..benchmarks.alignment import ALIGNMENTS
from ..benchmarks.metrics import Score
from ..benchmarks.scorecard import Scorecard, figure
from .display import printable

HEADLINE = {
    "ate_rmse_m": "ATE (m)",
    "rpe_rmse_m": "RPE (m)",
    "velocity_rmse_mps": "Velocity (m/s)",
    "drift_percent": "Drift (%)",
}


def print_json(cards: list[Scorecard]) -> None:
    result = cards[0].as_json()
    if len(cards) > 1:
        result = _means([card.comparison.score for card in cards]) | {
            "never_moves": _means([card.baseline for card in cards]),
            "runs": [card.as_json() for card in cards],
        }
    click.echo(orjson.dumps(result, option=orjson.OPT_INDENT_2))


def print_table(cards: list[Scorecard]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # a pipe has no edge to wrap at
    heading, table, footing = _one(cards[0]) if len(cards) == 1 else _several(cards)
    console.print(heading, style="bold", soft_wrap=True)
    console.print(table)
    console.print(footing)


def _one(card: Scorecard) -> tuple[str, Table, str]:
    table = _table(Column(no_wrap=True), _numbers("Estimate"), _numbers("Never moves"), Column("Protocol", style="dim"))
    for line in card.lines():
        table.add_row(line.label, line.estimate, line.baseline, line.protocol)
    return f"{_name(card)} against {printable(card.reference_name)}", table, card.extent()


def _several(cards: list[Scorecard]) -> tuple[str, Table, str]:
    table = _table(Column("Run", overflow="fold"), *map(_numbers, [*HEADLINE.values(), "Path (m)"]))
    scores = [card.comparison.score for card in cards]
    for card, score in zip(cards, scores, strict=True):
        name = _name(card) + " *" * (score.frame == "world")
        table.add_row(name, *map(figure, _means([score]).values()), f"{score.path_length_m:.1f}")
    table.add_section()
    table.add_row("Mean", *map(figure, _means(scores).values()), style="bold")
    table.add_row("Never moves", *map(figure, _means([card.baseline for card in cards]).values()))

    references, align = {card.reference_name for card in cards}, scores[0].align
    heading = f"{len(cards)} runs against {printable(*references) if len(references) == 1 else 'their own references'}"
    footing = (
        f"Errors are RMSE. ATE after {align}: {ALIGNMENTS[align]}. "
        f"RPE over all pairs {cards[0].interval} apart. RPE and velocity in each side's body frame."
    )
    if any(score.frame == "world" for score in scores):
        footing += "\n* In the world frame after alignment, for want of an attitude."
    return heading, table, footing


def _means(scores: list[Score]) -> dict[str, float]:
    return {key: fmean(getattr(score, key) for score in scores) for key in HEADLINE}


def _table(*columns: Column) -> Table:
    return Table(*columns, box=box.HORIZONTALS, show_edge=False, pad_edge=False, collapse_padding=True)


def _numbers(heading: str) -> Column:
    return Column(heading, justify="right", no_wrap=True)


def _name(card: Scorecard) -> str:
    return printable(str(card.run.path)) + "".join(f" ({label})" for label in card.run.labels)
