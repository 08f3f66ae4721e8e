"""A serial port: opening it with errors that name the fix, and reading whatever has arrived."""

import errno
import logging
import select
import time
from abc import abstractmethod
from contextlib import suppress

import serial

from ...onboard import DinsioError
from .link import Link, LinkDown
from .options import LinkOptions

READ_WAIT_S = 0.05
PATIENCE_S = 4.0  # many boards restart when their port is opened
BITS_PER_BYTE = 10
USABLE_SHARE = 0.9  # of the baud rate
COMMON_BAUDS = (115_200, 230_400, 460_800, 921_600, 1_500_000, 3_000_000)

BUSY = "is busy: close the program that holds it (`fuser` names it; on a Jetson, `systemctl stop nvgetty`)"
ADVICE = {
    errno.ENOENT: "does not exist: plug the device in, and look for its name in /dev/serial/by-id or /dev/ttyTHS*",
    errno.EACCES: "needs permission: run `sudo usermod -aG dialout $USER`, then log in again",
    errno.EBUSY: BUSY,
    errno.EAGAIN: BUSY,
}

logger = logging.getLogger(__name__)


class SerialLink(Link):
    def __init__(self, address: str, options: LinkOptions) -> None:
        super().__init__(address)
        self.options = options
        self.bytes_read = 0
        # The lock turns a second reader, which would take half of the bytes, into an error.
        self._port = serial.Serial(baudrate=options.baud, timeout=0, write_timeout=READ_WAIT_S, exclusive=True)
        self._port.port = address

    @abstractmethod
    def receive(self) -> None:
        """Read once, and put what came into the inbox."""

    def connect(self) -> None:
        try:
            self._port.open()
        except (OSError, ValueError) as error:
            advice = ADVICE.get(getattr(error, "errno", 0), f"cannot be used as a serial port: {error}")
            raise LinkDown(f"{self.name} {advice}") from error
        # USB adapters otherwise hold bytes back for up to 16 ms.
        with suppress(ValueError, NotImplementedError):
            self._port.set_low_latency_mode(True)

    def listen(self) -> None:
        try:
            while not self.stopping.is_set():
                self.receive()
        except LinkDown:
            if not self.name.startswith("/dev/pts/"):
                raise
            # Its number goes to the next terminal that anyone opens, so it must not be reopened.
            logger.warning("%s was closed by the program behind it", self.name)

    def disconnect(self) -> None:
        self._port.close()

    def read(self) -> tuple[bytes, float]:
        """What has arrived, after a short wait if that is nothing, and the time of reading it."""
        try:
            select.select([self._port], [], [], READ_WAIT_S)
            received_s = time.perf_counter()
            data = self._port.read(4096)
        except OSError as error:
            raise LinkDown(f"{self.name} was unplugged, or another program is reading it") from error
        self.bytes_read += len(data)
        return data, received_s

    def write(self, data: bytes) -> None:
        with suppress(OSError):  # requests are repeated, and a lost port shows in `read`
            self._port.write(data)

    def require_baud(self, bytes_per_s: float, stream: str, or_else: str) -> None:
        needed = bytes_per_s * BITS_PER_BYTE / USABLE_SHARE
        if needed > self.options.baud:
            enough = next((baud for baud in COMMON_BAUDS if baud >= 1.5 * needed), COMMON_BAUDS[-1])
            raise DinsioError(
                f"{self.options.baud} baud cannot carry {stream}, which needs {needed:.0f}: "
                f"set {enough} on the device and with --baud, or {or_else}"
            )

    def nothing_usable(self, expected: str, advice: str) -> DinsioError:
        if not self.bytes_read:
            return DinsioError(
                f"{self.name} is silent: check that the device is on and sends on this port, "
                "and that its TX goes to our RX with a common ground"
            )
        return DinsioError(
            f"{self.name} sent {self.bytes_read} bytes but no {expected}: "
            f"check that the device is set to {self.options.baud} baud (--baud), {advice}"
        )
