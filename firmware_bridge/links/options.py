"""What a user can say about a link."""

import math
from dataclasses import dataclass

from ...onboard import DinsioError
from ..logs.conventions import MAVLINK_IMU

PROTOCOLS = ("mavlink", "text")
IMU_MESSAGES = tuple(MAVLINK_IMU)  # best first
SLOWEST_HZ, FASTEST_HZ = 50, 1000


@dataclass(frozen=True)
class LinkOptions:
    protocol: str = "mavlink"  # on a serial port
    baud: int = 921_600
    rate_hz: int = 200  # asked of a MAVLink autopilot
    message: str | None = None  # one of IMU_MESSAGES, or None for the best that the autopilot has
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)  # the IMU's roll, pitch and yaw on the airframe

    def __post_init__(self) -> None:
        if self.protocol not in PROTOCOLS:
            raise DinsioError(f"the protocol {self.protocol!r} is not one of {', '.join(PROTOCOLS)}")
        if self.message not in (None, *IMU_MESSAGES):
            raise DinsioError(f"the message {self.message!r} is not one of {', '.join(IMU_MESSAGES)}")
        if not 0 < self.baud <= 100_000_000:
            raise DinsioError(f"{self.baud} is not a baud rate: 921600 is the usual one")
        if not SLOWEST_HZ <= self.rate_hz <= FASTEST_HZ:
            raise DinsioError(f"--rate takes {SLOWEST_HZ} to {FASTEST_HZ} Hz, not {self.rate_hz}")
        if self.protocol == "text" and (self.message or self.rate_hz != LinkOptions.rate_hz):
            raise DinsioError("--rate and --message are for MAVLink: a text link takes what the device prints")
        if len(self.mount_deg) != 3 or not all(map(math.isfinite, self.mount_deg)):
            raise DinsioError("--mount takes three angles in degrees, as in 0,0,45")


DEFAULT_LINK = LinkOptions()
