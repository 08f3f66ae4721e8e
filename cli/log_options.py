"""The options that describe a log which cannot describe itself."""

import click

from ..firmware_bridge.logs.conventions import ACCEL_UNITS, GYRO_UNITS, TIME_UNITS, LogOptions
from .option_group import option_group

OPTIONS = (
    click.option(
        "--columns",
        metavar="T,AX,AY,AZ,GX,GY,GZ",
        callback=lambda _context, _option, text: None if text is None else tuple(map(str.strip, text.split(","))),
        help="A CSV's columns for time, accelerometer and gyro, by name or by number from 1.",
    ),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="Default: the format's own, or s."),
    click.option("--accel-unit", type=click.Choice(list(ACCEL_UNITS)), help="Default: the format's own, or m/s2."),
    click.option("--gyro-unit", type=click.Choice(list(GYRO_UNITS)), help="Default: the format's own, or rad/s."),
    click.option("--axes", metavar="XYZ", help="Where the IMU's x, y and z point: flu is forward-left-up, or frd, ..."),
    click.option("--topic", help="The IMU topic, in a ROS bag that has several."),
)

log_options = option_group("log_options", LogOptions, OPTIONS)
