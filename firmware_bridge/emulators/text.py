"""A microcontroller that prints micros(), then m/s² and rad/s on forward-left-up axes."""

from .emulator import NO_FAULTS, Emulator, Faults
from .script import Script
from .wires import PseudoTerminal, Wire

WAKE_S = 0.1  # a host empties the port's buffer just after opening it


class TextEmulator(Emulator):
    wrap_us = 2**32

    def __init__(
        self, script: Script, faults: Faults = NO_FAULTS, wire: Wire | None = None, rate_hz: int = 200
    ) -> None:
        super().__init__(script, wire or PseudoTerminal(), faults)
        self.rate_hz = rate_hz

    def boot(self) -> None:
        self.stream("imu", round(1e6 / self.rate_hz), self.line)

    def hear(self, data: bytes) -> None:
        self.start_flight(WAKE_S)

    def line(self, t: float, clock_us: int) -> bytes:
        return b"%d,%.4f,%.4f,%.4f,%.5f,%.5f,%.5f\r\n" % (clock_us % self.wrap_us, *self.script.imu(t))
