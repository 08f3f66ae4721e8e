"""Devices in software: they play a flight over a loopback UDP port or a pseudo-terminal, with faults on demand."""

from .emulator import Emulator, Faults
from .script import Script

__all__ = ["Emulator", "Faults", "Script"]
