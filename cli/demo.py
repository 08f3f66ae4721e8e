"""`dinsio demo`."""

from pathlib import Path

import click

from .display import Display
from .run import out_option, print_summary, run_until_signal
from .score import score_run


@click.command()
@out_option
def demo(out: Path | None) -> None:
    """Fly a short simulated flight in real time at 200 Hz, then score it."""
    from ..firmware_bridge.playback import paced
    from ..firmware_bridge.simulator import Plan, simulate
    from ..firmware_bridge.sources import odometry_for
    from ..onboard import Source, run_folder

    out = out or run_folder.new_folder()
    run_folder.require_unused(out)
    flight = simulate(Plan("figure", duration_s=7.5, rest_s=1.5))
    source = Source("simulated figure eight", paced(flight.imu, flight.truth), "crazyflie", live=True, simulated=True)
    click.echo(f"A SIMULATED Crazyflie takes off, flies a figure eight and lands, in {flight.imu[-1, 0]:.0f} s.")
    with Display() as display:
        summary, stopped = run_until_signal(source, odometry_for(source), out, display)
    print_summary(summary, out)
    if stopped:
        raise click.Abort
    click.echo()
    score_run(out)
