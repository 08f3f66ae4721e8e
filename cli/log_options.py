"""The options that describe a log which cannot describe itself."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from ..firmware_bridge.logs.conventions import ACCEL_UNITS, GYRO_UNITS, TIME_UNITS, LogOptions

OPTIONS = (
    click.option(
        "--columns",
        metavar="T,AX,AY,AZ,GX,GY,GZ",
        callback=lambda _context, _option, text: None if text is None else tuple(map(str.strip, text.split(","))),
        help="A CSV's columns for time, accelerometer and gyro, by name or by number from 1.",
    ),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="Unless the format says otherwise, s."),
    click.option("--accel-unit", type=click.Choice(list(ACCEL_UNITS)), help="Likewise m/s2."),
    click.option("--gyro-unit", type=click.Choice(list(GYRO_UNITS)), help="Likewise rad/s."),
    click.option("--axes", metavar="XYZ", help="Where the IMU's x, y and z point: flu is forward-left-up, or frd, ..."),
    click.option("--topic", help="The IMU topic, in a ROS bag that has several."),
)


def log_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives them as one argument, `log_options`."""

    @wraps(command)
    def gather(*arguments: Any, **values: Any) -> Any:
        given = {field.name: values.pop(field.name) for field in fields(LogOptions)}
        return command(*arguments, log_options=LogOptions(**given), **values)

    for option in reversed(OPTIONS):
        gather = option(gather)
    return gather
