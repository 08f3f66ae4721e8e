"""`dinsio emulate`: a flight played as a device."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..firmware_bridge.logs.conventions import LogOptions
from ..onboard.errors import needs_extra
from .log_options import log_options

if TYPE_CHECKING:
    from ..firmware_bridge.emulators import Emulator, Faults, Script


def _moment(name: str, help: str) -> Any:
    return click.option(f"--{name}-at", f"{name}_at_s", default=math.inf, show_default=False, metavar="S", help=help)


@click.command()
@click.argument("device", type=click.Choice(["crazyflie", "mavlink", "text"], case_sensitive=False))
@click.argument("log", required=False, type=click.Path(path_type=Path))
@click.option("--loop", is_flag=True, help="Repeat the flight until interrupted.")
@click.option("--loss", default=0.0, metavar="SHARE", help="Lose this share of the packets.")
@click.option("--corrupt", default=0.0, metavar="SHARE", help="Flip a bit in this share of the packets.")
@click.option("--burst", "burst_ms", default=0.0, metavar="MS", help="Hold packets back, as a USB adapter does for 16.")
@_moment("silence", "Fall silent this long into the flight.")
@click.option("--silence-for", "silence_s", default=2.0, metavar="S", help="How long the silence lasts.")
@_moment("reboot", "Reboot this long into the flight.")
@_moment("wrap", "Let the timestamps wrap this long into the flight.")
@click.option("--seed", default=0, help="Of the losses and corruption.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="crazyflie: the UDP port, or 0 for a free one.")
@click.option("--old-firmware", is_flag=True, help="crazyflie: from before 2024.10, so 100 Hz at most.")
@click.option("--autopilot", type=click.Choice(["px4", "ardupilot"]), default="px4", help="mavlink: whose messages.")
@click.option("--rate", "rate_hz", default=200, type=click.IntRange(1, 2000), help="text: lines a second.")
@log_options
def emulate(
    device: str,
    log: Path | None,
    loop: bool,
    port: int,
    old_firmware: bool,
    autopilot: str,
    rate_hz: int,
    log_options: LogOptions,
    **faults: Any,
) -> None:
    """Play LOG, or a simulated flight, as a device. The flight starts when a client connects.

    It prints the address to give to `dinsio run`: a UDP port on this computer, or a pseudo-terminal.
    """
    from ..firmware_bridge.emulators import Faults, Script
    from ..firmware_bridge.emulators.crazyflie import CrazyflieEmulator
    from ..firmware_bridge.emulators.text import TextEmulator
    from ..firmware_bridge.emulators.wires import LoopbackUdp
    from ..firmware_bridge.logs import read_log

    for flag, is_given, owner in (
        ("--port", port != 0, "crazyflie"),
        ("--old-firmware", old_firmware, "crazyflie"),
        ("--autopilot", autopilot != "px4", "mavlink"),
        ("--rate", rate_hz != 200, "text"),
    ):
        if is_given and device != owner:
            raise click.UsageError(f"{flag} is for the {owner} emulator")
    injected = Faults(**faults)
    if log is None:
        script = Script.simulated(rate_hz=1000)
    else:
        flight = read_log(log, log_options)
        script = Script(flight.imu, flight.reference, flight.vehicle)

    if device == "crazyflie":
        emulator = CrazyflieEmulator(script, injected, LoopbackUdp(port), old_firmware)
    elif device == "text":
        emulator = TextEmulator(script, injected, rate_hz=rate_hz)
    else:
        emulator = _autopilot(script, injected, autopilot)

    arguments = "" if device == "crazyflie" else f" --protocol {device}"
    if arguments and script.vehicle in ("crazyflie", "crazyflie-brushless"):
        arguments += f" --model {script.vehicle}"
    click.echo(emulator.address)
    what = "a simulated flight" if log is None else click.format_filename(log)
    click.echo(f"Emulating {what} ({script.duration_s:.0f} s). In another terminal:", err=True)
    click.echo(f"  dinsio run {emulator.address}{arguments}", err=True)
    emulator.play(loop)
    click.echo("The flight is over.", err=True)


def _autopilot(script: "Script", faults: "Faults", autopilot: str) -> "Emulator":
    with needs_extra("mavlink", "The MAVLink emulator"):
        from ..firmware_bridge.emulators.mavlink import MavlinkEmulator

    return MavlinkEmulator(script, faults, autopilot=autopilot)
