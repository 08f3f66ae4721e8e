"""The options of a live link."""

import click

from ..firmware_bridge.links.options import DEFAULT_LINK, IMU_MESSAGES, PROTOCOLS, LinkOptions
from .option_group import option_group


def angles(text: str) -> tuple[float, ...]:
    return tuple(map(float, text.split(",")))


OPTIONS = (
    click.option(
        "--protocol",
        type=click.Choice(PROTOCOLS, case_sensitive=False),
        default=DEFAULT_LINK.protocol,
        help="What a serial port speaks.",
    ),
    click.option("--baud", default=DEFAULT_LINK.baud, help="A serial port's speed."),
    click.option("--rate", "rate_hz", default=DEFAULT_LINK.rate_hz, help="The IMU rate to ask of an autopilot, in Hz."),
    click.option(
        "--message",
        type=click.Choice(IMU_MESSAGES, case_sensitive=False),
        help="The MAVLink message to read, if not the first of these that the autopilot sends.",
    ),
    click.option(
        "--mount",
        "mount_deg",
        type=angles,
        default="0,0,0",
        metavar="ROLL,PITCH,YAW",
        help="How a link's IMU is turned on the airframe, in degrees about forward, left and up.",
    ),
)

link_options = option_group("link", LinkOptions, OPTIONS)
