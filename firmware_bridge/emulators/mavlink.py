"""An autopilot: PX4 with HIGHRES_IMU and SCALED_IMU, or an ArduPilot before 4.6 with SCALED_IMU and RAW_IMU."""

import math
from collections import deque
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from .emulator import NO_FAULTS, Emulator, Faults
from .script import Script
from .text import WAKE_S
from .wires import PseudoTerminal, Wire

STANDARD_GRAVITY_MPS2 = 9.80665
POSE_MESSAGES = ("ATTITUDE", "LOCAL_POSITION_NED")
# Each autopilot's code, and the IMU messages that it has with their rates in Hz until asked for more.
AUTOPILOTS = {
    "px4": (mavlink.MAV_AUTOPILOT_PX4, {"HIGHRES_IMU": 0, "SCALED_IMU": 0}),
    "ardupilot": (mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, {"SCALED_IMU": 0, "RAW_IMU": 4}),
}


class MavlinkEmulator(Emulator):
    wrap_us = 2**32 * 1000  # of time_boot_ms. Its microseconds wrap then too, as a 32-bit micros() would.

    def __init__(
        self, script: Script, faults: Faults = NO_FAULTS, wire: Wire | None = None, autopilot: str = "px4"
    ) -> None:
        super().__init__(script, wire or PseudoTerminal(), faults)
        self.heard: deque[Any] = deque(maxlen=10_000)
        self._autopilot, imu_rates_hz = AUTOPILOTS[autopilot]
        self.default_rates_hz = imu_rates_hz | dict.fromkeys(POSE_MESSAGES if script.has_poses else (), 0)
        self._codec = mavlink.MAVLink(None, srcSystem=1, srcComponent=mavlink.MAV_COMP_ID_AUTOPILOT1)
        self._codec.robust_parsing = True

    def boot(self) -> None:
        self.set_rate("HEARTBEAT", 1)
        for name, rate_hz in self.default_rates_hz.items():
            self.set_rate(name, rate_hz)

    def set_rate(self, name: str, rate_hz: float) -> None:
        with self.lock:
            if rate_hz > 0:
                period_us = max(round(1e6 / rate_hz), 1000)
                self.stream(name, period_us, lambda t, clock_us: self._pack(self._message(name, t, clock_us)))
            else:
                self.streams.pop(name, None)

    def hear(self, data: bytes) -> None:
        self.start_flight(WAKE_S)
        messages: list[Any] = self._codec.parse_buffer(data) or []
        for message in messages:
            self.heard.append(message)
            if message.get_type() == "COMMAND_LONG":
                ack = mavlink.MAVLink_command_ack_message(message.command, self._obey(message))
                self.wire.write([self._pack(ack)])

    def _obey(self, command: Any) -> int:
        if command.command != mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            return mavlink.MAV_RESULT_UNSUPPORTED
        for name, default_hz in self.default_rates_hz.items():
            if command.param1 == getattr(mavlink, f"MAVLINK_MSG_ID_{name}"):
                self.set_rate(name, 1e6 / command.param2 if command.param2 else default_hz)
                return mavlink.MAV_RESULT_ACCEPTED
        return mavlink.MAV_RESULT_DENIED

    def _pack(self, message: mavlink.MAVLink_message) -> bytes:
        self._codec.seq = (self._codec.seq + 1) % 256
        return bytes(message.pack(self._codec))

    def _message(self, name: str, t: float, clock_us: int) -> mavlink.MAVLink_message:
        time_us, time_ms = clock_us % self.wrap_us, clock_us % self.wrap_us // 1000
        if name == "HEARTBEAT":
            return mavlink.MAVLink_heartbeat_message(mavlink.MAV_TYPE_QUADROTOR, self._autopilot, 0, 0, 0, 3)
        if name == "LOCAL_POSITION_NED":
            pose = self.script.pose(t)
            return mavlink.MAVLink_local_position_ned_message(time_ms, *_down(pose[:3]), *_down(pose[7:]))
        readings = self.script.imu(t)
        accel, gyro = _down(readings[:3]), _down(readings[3:])
        if name == "ATTITUDE":
            return mavlink.MAVLink_attitude_message(time_ms, *_down(_euler(self.script.pose(t)[3:7])), *gyro)
        if name == "HIGHRES_IMU":
            return mavlink.MAVLink_highres_imu_message(time_us, *accel, *gyro, 0.2, 0, 0.4, 1013, 0, 0, 25, 0x3F)
        milli = [_int16(1000 * value / STANDARD_GRAVITY_MPS2) for value in accel] + [_int16(1000 * v) for v in gyro]
        ax, ay, az, gx, gy, gz = milli
        if name == "SCALED_IMU":
            return mavlink.MAVLink_scaled_imu_message(time_ms, ax, ay, az, gx, gy, gz, 200, 0, 400)
        return mavlink.MAVLink_raw_imu_message(time_us, ax, ay, az, gx, gy, gz, 200, 0, 400)


def _down(vector: list[float]) -> tuple[float, float, float]:
    """From axes with z up to MAVLink's, with z down."""
    return vector[0], -vector[1], -vector[2]


def _euler(quaternion: list[float]) -> list[float]:
    x, y, z, w = (part / (math.hypot(*quaternion) or 1) for part in quaternion)
    return [
        math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y)),
        math.asin(min(max(2 * (w * y - z * x), -1), 1)),
        math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z)),
    ]


def _int16(value: float) -> int:
    return min(max(round(value), -32768), 32767)
