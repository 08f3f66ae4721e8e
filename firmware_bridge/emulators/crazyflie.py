"""As much of a Crazyflie's CRTP as cflib needs to connect and log. It does not use cflib, so it can check it."""

import errno
import math
import struct
import zlib
from collections import Counter
from functools import partial

from ...onboard.units import GRAVITY_MPS2
from .emulator import NO_FAULTS, Emulator, Faults
from .script import Script
from .wires import LoopbackUdp, Wire

PARAM, COMMANDER, MEMORY, LOG, GENERIC_COMMANDER, HIGH_LEVEL, PLATFORM, LINK = 2, 3, 4, 5, 7, 8, 13, 15
DELETE, START, STOP, RESET, CREATE, APPEND, START_IN_MS = range(2, 9)
GET_ITEM, GET_INFO = 2, 3
PROTOCOL_VERSION = 12
WIRE_FORMATS = {1: "B", 2: "H", 3: "I", 4: "b", 5: "h", 6: "i", 7: "f", 8: "e"}
LOG_FLOAT, PARAM_UINT8 = 7, 8
MAX_BLOCKS, MAX_VARIABLES, MAX_BLOCK_BYTES = 16, 128, 26
FORGETS_AFTER_S = 1.0  # without radio contact

SENSORS = [f"{sensor}.{axis}" for sensor in ("acc", "gyro") for axis in "xyz"] + ["pm.vbat"]
POSE = [f"stateEstimate.{name}" for name in ("x", "y", "z", "qx", "qy", "qz", "qw", "vx", "vy", "vz")]
PARAMETERS = ["stabilizer.estimator", "kalman.resetEstimation", "commander.enHighLevel"]
DEVICE_TYPES = {"crazyflie-brushless": "Crazyflie 2.1 Brushless", "crazyflie": "Crazyflie 2.1", None: "Crazyflie 2.1"}


class CrazyflieEmulator(Emulator):
    """It flies its script whatever it is told, and only counts setpoints."""

    wrap_us = 2**24 * 1000
    framing_bytes = 1

    def __init__(
        self, script: Script, faults: Faults = NO_FAULTS, wire: Wire | None = None, old_firmware: bool = False
    ) -> None:
        super().__init__(script, wire or LoopbackUdp(), faults)
        self.old_firmware = old_firmware  # before 2024.10
        self.device_type = DEVICE_TYPES.get(script.vehicle, "Crazyflie Bolt")
        self.packets_by_port: Counter[int] = Counter()
        self.blocks: dict[int, list[tuple[int, str]]] = {}  # each variable's index and wire format
        self._variables = SENSORS + (POSE if script.has_poses else [])
        self._parameters = bytearray(len(PARAMETERS))

    @property
    def setpoints(self) -> int:
        return sum(self.packets_by_port[port] for port in (COMMANDER, GENERIC_COMMANDER, HIGH_LEVEL))

    def boot(self) -> None:
        self.blocks.clear()
        self.streams.clear()

    def fall_silent(self, duration_s: float) -> None:
        with self.lock:
            super().fall_silent(duration_s)
            if duration_s >= FORGETS_AFTER_S:
                self.boot()

    def hear(self, data: bytes) -> None:
        if not data:
            return
        port, channel = data[0] >> 4, data[0] & 3
        self.packets_by_port[port] += 1
        try:
            reply = self.answer(port, channel, data[1:])
        except (IndexError, KeyError, struct.error):
            return  # the firmware ignores a malformed packet too
        if reply is not None:
            self.wire.write([data[:1] + reply])

    def answer(self, port: int, channel: int, request: bytes) -> bytes | None:
        if port == LINK:
            return {0: request, 1: b"Bitcraze Crazyflie", 3: b""}.get(channel)
        if (port, channel) == (PLATFORM, 1):
            return request[:1] + {0: bytes([PROTOCOL_VERSION]), 2: self.device_type.encode() + b"\0"}[request[0]]
        if (port, channel, request) == (MEMORY, 0, b"\1"):
            return b"\1\0"
        if (port, channel) == (LOG, 0):
            return _table_of_contents(request, self._variables, LOG_FLOAT)
        if (port, channel) == (LOG, 1):
            block_id = request[1] if len(request) > 1 else 0
            return bytes([request[0], block_id, self._control(request[0], block_id, request[2:])])
        if (port, channel) == (PARAM, 0):
            return _table_of_contents(request, PARAMETERS, PARAM_UINT8)
        if (port, channel) == (PARAM, 1):
            return request[:2] + bytes([0, self._parameters[request[0]]])
        if (port, channel) == (PARAM, 2):
            self._parameters[request[0]] = request[2]
            return request
        return None

    def _control(self, command: int, block_id: int, arguments: bytes) -> int:
        """Carry out a log command, and return its status."""
        if command not in range(DELETE, START_IN_MS if self.old_firmware else START_IN_MS + 1):
            return errno.ENOEXEC
        if command == RESET:
            self.boot()
            return 0
        if command == CREATE:
            if block_id in self.blocks:
                return errno.EEXIST
            if len(self.blocks) == MAX_BLOCKS:
                return errno.ENOMEM
            self.blocks[block_id] = []
        if block_id not in self.blocks:
            return errno.ENOENT
        if command in (CREATE, APPEND):
            return self._append(self.blocks[block_id], arguments)
        if command in (START, START_IN_MS):
            period_ms = 10 * arguments[0] if command == START else struct.unpack("<H", arguments)[0]
            self.start_flight()
            self.stream(block_id, 1000 * max(period_ms, 1), partial(self._log_packet, block_id))
            return 0
        self.streams.pop(block_id, None)
        if command == DELETE:
            del self.blocks[block_id]
        return 0

    def _append(self, block: list[tuple[int, str]], entries: bytes) -> int:
        # cflib ends a full packet with the first byte of an entry that it then sends again.
        for kind, index in struct.iter_unpack("<BH", entries[: len(entries) // 3 * 3]):
            if index >= len(self._variables):
                return errno.ENOENT
            wire_format = WIRE_FORMATS[kind & 0xF]
            if struct.calcsize("<" + "".join(each for _, each in block) + wire_format) > MAX_BLOCK_BYTES:
                return errno.E2BIG
            block.append((index, wire_format))
        return 0

    def _log_packet(self, block_id: int, t: float, clock_us: int) -> bytes:
        readings = self.script.imu(t)
        values = [*(value / GRAVITY_MPS2 for value in readings[:3]), *map(math.degrees, readings[3:]), 3.9]
        block = self.blocks[block_id]
        if any(index >= len(SENSORS) for index, _ in block):
            values += self.script.pose(t)
        stamp = (clock_us % self.wrap_us // 1000).to_bytes(3, "little")
        return bytes([LOG << 4 | 2, block_id]) + stamp + b"".join(_pack(kind, values[index]) for index, kind in block)


def _table_of_contents(request: bytes, names: list[str], kind: int) -> bytes:
    if request[0] == GET_INFO:
        crc = zlib.crc32(" ".join(names).encode())
        return struct.pack("<BHIBB", GET_INFO, len(names), crc, MAX_BLOCKS, MAX_VARIABLES)
    (index,) = struct.unpack("<H", request[1:3])
    return struct.pack("<BHB", GET_ITEM, index, kind) + names[index].replace(".", "\0").encode() + b"\0"


def _pack(wire_format: str, value: float) -> bytes:
    if wire_format in "fe":
        return struct.pack(f"<{wire_format}", min(max(value, -65504), 65504))
    size = struct.calcsize(f"<{wire_format}")
    return (int(value) % 256**size).to_bytes(size, "little")
