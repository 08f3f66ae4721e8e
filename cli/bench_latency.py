"""`dinsio bench latency`."""

import json
from pathlib import Path
from typing import Any

import click

from .run import positive, provider_option

LONGEST_S = 600
RIVAL_NAMES = {"plain_tcn": "Plain TCN, 31 samples", "airio": "AirIO's shape, 1000 samples"}


@click.command("latency")
@click.option("--model", metavar="NAME|FILE", default="crazyflie", help="A bundled name or an .onnx file.")
@provider_option
@click.option(
    "--seconds", type=click.FloatRange(0, LONGEST_S), default=10.0, callback=positive, help="How long to pace the step."
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--histogram", type=click.Path(dir_okay=False, path_type=Path), help="Write one to this HTML file.")
def bench_latency(model: str, provider: str, seconds: float, as_json: bool, histogram: Path | None) -> None:
    """Time the estimator's step against rival networks, and say whether this board holds 200 Hz."""
    from ..benchmarks.latency import measure
    from ..onboard import Odometry

    odometry = Odometry(model, provider=provider)
    click.echo(f"Timing a simulated flight for up to {2.5 * seconds:.0f} s. Keep the machine otherwise idle.", err=True)
    latency = measure(odometry, seconds)
    figures = {"model": model, "provider": provider} | latency.figures()
    click.echo(json.dumps(figures) if as_json else _table(figures))
    if histogram:
        latency.write_histogram(histogram)


def _table(figures: dict[str, Any]) -> str:
    def cell(rival: dict[str, float] | None) -> str:
        return f"{rival['median_us']:10.1f} {rival['ratio']:6.1f}x" if rival else ""

    lines = [
        "{model} on {provider}, one thread; {machine}, onnxruntime {onnxruntime}\n".format_map(figures),
        f"{'Median µs, and over ours':34}{'back to back':>12}{'at 200 Hz':>18}",
        f"{'Odometry.step that runs the network':36}{figures['step_us']:10.1f}{figures['paced_step_us']:18.1f}",
    ]
    for name, rival in figures["rivals"].items():
        lines.append(f"{RIVAL_NAMES[name]:36}{cell(rival)}{cell(figures['paced_rivals'].get(name))}")
    if figures["rivals_skipped"]:
        lines.append(f"Skipped the rivals. {figures['rivals_skipped']}")
    paced = figures["paced"]
    lines += [
        "\nEvery step at 200 Hz: p50 {p50_us:.1f} µs, p99 {p99_us:.1f} µs, max {max_us:.1f} µs".format_map(paced),
        f"Estimates ready after the next sample was due: {figures['late_samples']:,} of {paced['samples']:,}",
    ]
    if figures["holds_200_hz"]:
        lines.append(f"This board holds 200 Hz: the 5 ms period is {figures['margin']:.1f}x the step's p99.")
    else:
        cause = "other work delays the loop" if figures["margin"] > 1 else "the step is too slow"
        lines.append(f"This board does NOT hold 200 Hz: over 1% of the estimates were late, because {cause}.")
    return "\n".join(lines)
