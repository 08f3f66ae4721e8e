"""What an emulator is plugged into."""

import os
import select
import socket
import time
import tty
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from ...onboard import DinsioError


class Wire(Protocol):
    address: str  # what to give to `dinsio run`

    def plug(self) -> None: ...

    def unplug(self) -> None: ...

    def read(self, timeout_s: float) -> bytes | None:
        """What the host sent, or None while no host is there."""

    def write(self, packets: list[bytes]) -> None:
        """Send without waiting. Like a real device, it loses what the host has no room for."""


class LoopbackUdp:
    def __init__(self, port: int = 0) -> None:
        self._port = port
        self._host = None
        self.plug()

    def plug(self) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind(("127.0.0.1", self._port))
        except OSError as error:
            self._socket.close()
            raise DinsioError(f"cannot use UDP port {self._port} ({error.strerror}): choose another") from error
        self._port = self._socket.getsockname()[1]
        self.address = f"udp://127.0.0.1:{self._port}"

    def unplug(self) -> None:
        self._socket.close()

    def read(self, timeout_s: float) -> bytes | None:
        if not select.select([self._socket], [], [], timeout_s)[0]:
            return None if self._host is None else b""
        data, self._host = self._socket.recvfrom(64)
        return data

    def write(self, packets: list[bytes]) -> None:
        for packet in packets:
            if self._host is not None:
                self._socket.sendto(packet, self._host)


class PseudoTerminal:
    """Each plugging makes a new terminal. A `symlink` follows it, as /dev/serial/by-id follows a USB device."""

    def __init__(self, symlink: Path | None = None) -> None:
        self._symlink = symlink
        self.plug()

    def plug(self) -> None:
        self._device, host = os.openpty()
        tty.setraw(host)
        os.set_blocking(self._device, False)
        self.address = os.ttyname(host)
        os.close(host)  # from now on, reading fails unless a host has the port open
        if self._symlink:
            self._symlink.symlink_to(self.address)
            self.address = str(self._symlink)

    def unplug(self) -> None:
        if self._symlink:
            self._symlink.unlink()
        os.close(self._device)

    def read(self, timeout_s: float) -> bytes | None:
        try:
            return os.read(self._device, 4096) if select.select([self._device], [], [], timeout_s)[0] else b""
        except BlockingIOError:
            return b""
        except OSError:
            time.sleep(timeout_s)
            return None

    def write(self, packets: list[bytes]) -> None:
        with suppress(OSError):
            os.write(self._device, b"".join(packets))
