"""From an address to a connected Source."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...onboard import DinsioError, Source
from ...onboard.errors import needs_extra
from ..logs.conventions import NO_OPTIONS, LogOptions
from .link import Link, as_source
from .options import DEFAULT_LINK, LinkOptions

URI = re.compile(r"[a-z]+://")
SERIAL_PORT = re.compile(r"/dev/(tty|cu\.|serial|pts/|[^/]*$)")  # even when absent, so that the error can help


def is_link(address: str) -> bool:
    """Whether the address names a Crazyflie or a serial port, as opposed to a log."""
    path = Path(address)
    if URI.match(address):
        return True
    return path.is_char_device() if path.exists() else bool(SERIAL_PORT.match(address))


def open_link(address: str, link: LinkOptions = DEFAULT_LINK, log_options: LogOptions = NO_OPTIONS) -> Source:
    """Connect, and buffer samples from now on. `log_options` declares the columns, units and axes of text lines."""
    return as_source(_choose(address, link, log_options))


def borrow_link(cf: Any, link: LinkOptions = DEFAULT_LINK) -> Source:
    """Read a user's connected Crazyflie or SyncCrazyflie. Closing the source removes our log blocks and no more."""
    from cflib.crazyflie.syncCrazyflie import SyncCrazyflie

    from .crazyflie import CrazyflieLink

    return as_source(CrazyflieLink(cf.cf if isinstance(cf, SyncCrazyflie) else cf, link))


def _choose(address: str, options: LinkOptions, log_options: LogOptions) -> Link:
    if URI.match(address) and replace(options, mount_deg=DEFAULT_LINK.mount_deg) != DEFAULT_LINK:
        raise DinsioError(f"--protocol, --baud, --rate and --message are for serial ports, and {address} is not one")
    if options.protocol == "text":
        from .text import TextLink

        return TextLink(address, options, log_options)
    if log_options != NO_OPTIONS:
        raise DinsioError(
            f"columns, units and axes are declared only with --protocol text: {address} is read in the units and axes "
            "of its own protocol. Give a turned IMU with --mount"
        )
    if URI.match(address):
        with needs_extra("crazyflie", "A Crazyflie link"):
            from .crazyflie_owned import OwnedCrazyflie

        return OwnedCrazyflie(address, options)
    with needs_extra("mavlink", "A MAVLink link"):
        from .mavlink import MavlinkLink

    return MavlinkLink(address, options)
