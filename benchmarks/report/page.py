"""Fill the page. Everything that came from the user is escaped, and the plots hold none of it."""

from html import escape
from pathlib import Path
from string import Template

import numpy as np
import orjson
from plotly.offline import get_plotlyjs

from ...onboard import DinsioError
from ..runs import Run
from ..scorecard import Scorecard
from .plots import figures

SIGNATURE = b'<meta name="generator" content="dinsio">'


def write_report(path: Path, run: Run, card: Scorecard | None) -> None:
    """Without a scorecard, the report shows the estimate alone. It replaces an earlier report and nothing else."""
    if path.exists():
        with path.open("rb") as file:
            if (head := file.read(200)) and SIGNATURE not in head:
                raise DinsioError(f"{path} exists and is not a dinsio report, so it was left alone")
    page = Template(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).substitute(
        name=escape(str(run.path)),
        badge="".join(f'<span class="badge">{label.capitalize()}</span>' for label in run.labels),
        facts="".join(f"<dt>{label}</dt><dd>{escape(str(value))}</dd>" for label, value in _facts(run, card).items()),
        scores=_scores(card) if card else "<p>This run has no reference, so nothing is scored.</p>",
        figures=orjson.dumps(figures(run, card), default=np.ndarray.tolist).decode(),
        plotly=get_plotlyjs(),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")


def _facts(run: Run, card: Scorecard | None) -> dict[str, str]:
    summary = run.summary
    facts = {"Source": summary.source, "Started": summary.started, "Reference": card.reference_name if card else ""}
    if summary.model:
        settings = [f"{name} {value}" for name, value in summary.settings.items() if value is not None]
        facts["Model"] = ", ".join([summary.model, *settings])
    if summary.complete:
        faults = {"lost": summary.lost, "dropped": summary.dropped, **summary.counts}
        counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in faults.items() if count]
        facts["Samples"] = ", ".join([f"{summary.samples:,} at {summary.rate_hz:.1f} Hz", *counts])
    elif summary.source:
        facts["Samples"] = "The run was cut off, or is still going."
    if summary.live and summary.latency_ms:
        facts["Latency"] = ", ".join(f"{name} {ms:.2f} ms" for name, ms in summary.latency_ms.items())
    return {label: value for label, value in facts.items() if value}


def _scores(card: Scorecard) -> str:
    rows = "".join(
        f'<tr class="{"main" if line.protocol else "part"}"><th>{line.label}</th><td>{line.estimate}</td>'
        f"<td>{line.baseline}</td><td>{line.protocol}</td></tr>"
        for line in card.lines()
    )
    head = "<tr><th></th><th>Estimate</th><th>Never moves</th><th>Protocol</th></tr>"
    return f"<table><thead>{head}</thead><tbody>{rows}</tbody></table><p>{card.extent()}</p>"
