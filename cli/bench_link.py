"""`dinsio bench link`."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..onboard import DinsioError

if TYPE_CHECKING:
    from ..benchmarks.links import Hold, Lossy

FULL_S, FAST_S = 600.0, 60.0


@click.command("link")
@click.option(
    "--duration",
    "duration_s",
    type=click.FloatRange(3, 86_400),
    default=FULL_S,
    metavar="S",
    help="How long to hold 200 Hz. 1000 Hz is held for as long, up to a minute.",
)
@click.option(
    "--flight",
    type=click.Path(exists=True, path_type=Path),
    help="A Crazyflie log with a reference, to send with packets lost.  [default: NanoBench's first test flight]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def bench_link(duration_s: float, flight: Path | None, as_json: bool) -> None:
    """Hold the three live links against their emulators, and check losses, latency, memory and replay."""
    from tempfile import TemporaryDirectory

    from rich.console import Console

    from ..benchmarks import links
    from ..firmware_bridge.fetch import data_folder, flights
    from ..onboard import Odometry

    flight = flight or flights("nanobench", "test")[0].path(data_folder())
    if not flight.exists():
        raise DinsioError(f"{flight} is missing: run `dinsio fetch nanobench`, or give a log with --flight")
    Odometry()  # on a first use it compiles: once here, and not in six processes at once
    fast_s = min(duration_s, FAST_S)
    with TemporaryDirectory(prefix="dinsio-") as folder, Console(stderr=True).status("") as status:
        status.update("Sending a flight whole, and with 10% of its packets lost")
        lossy = links.lose_packets(links.LINKS, flight, Path(folder))
        status.update(f"Holding the three links at 200 Hz for {duration_s:.0f} s")
        holds = links.hold(links.LINKS, 200, duration_s, Path(folder))
        status.update(f"Holding the two serial links at 1000 Hz for {fast_s:.0f} s")
        holds += links.hold(links.SERIAL_LINKS, 1000, fast_s, Path(folder))

    failed = [f"{each.link}: {name}" for each in (*holds, *lossy) for name, ok in each.checks.items() if not ok]
    if as_json:
        results = {"holds": list(map(asdict, holds)), "flight": flight.name, "lossy": list(map(asdict, lossy))}
        click.echo(json.dumps({"passed": not failed, "full_length": duration_s >= FULL_S, **results}))
    else:
        _print(holds, lossy, flight)
    if failed:
        raise DinsioError(f"failed {'; '.join(failed)}")


def _print(holds: list[Hold], lossy: list[Lossy], flight: Path) -> None:
    click.echo("Emulated devices, all links at once. Latency is from bytes read to estimate ready.\n")
    click.echo("link         Hz      s  samples  missing  p50 ms  p99 ms  max ms  CPU %   MB  growth   replay")
    for each in holds:
        latency = "".join(f"{each.latency_ms[name]:8.2f}" for name in ("p50", "p99", "max"))
        click.echo(
            f"{each.link:10}{each.rate_hz:5}{each.duration_s:7.0f}{each.samples:9}{each.missing:9}{latency}"
            f"{each.cpu_percent:7.1f}{each.memory_mb:5.0f}{each.memory_growth_mb:+8.1f}{each.replay_difference:9.0e}"
            f"  {_verdict(each.checks)}"
        )
    click.echo(f"\nVelocity RMSE in m/s on {click.format_filename(flight.name)}, sent at 200 Hz\n")
    click.echo("link        lost  lossless   lossy  change")
    for each in lossy:
        whole, lost = each.lossless_rmse_mps, each.lossy_rmse_mps
        figures = f"{each.lost_share:6.1%}{whole:10.3f}{lost:8.3f}{lost / whole - 1:+8.1%}"
        click.echo(f"{each.link:10}{figures}  {_verdict(each.checks)}")
    click.echo(f"\nChecked: {', '.join(holds[0].checks | lossy[0].checks)}.")


def _verdict(checks: dict[str, bool]) -> str:
    failed = [name for name, ok in checks.items() if not ok]
    return f"FAIL: {', '.join(failed)}" if failed else "pass"
