"""MAVLink from PX4 or ArduPilot. All that we send is requests for message rates, and a heartbeat to wake a port."""

import logging
import math
import sys
import time
from collections import Counter
from typing import Any

from pymavlink.dialects.v20 import ardupilotmega as mavlink  # the common messages and ArduPilot's own

from ...onboard import DinsioError
from ..logs.conventions import MAVLINK_IMU
from . import serial_port
from .clock import DeviceClock, Sample
from .frames import Frame, euler_quaternion
from .inbox import Inbox
from .options import IMU_MESSAGES, SLOWEST_HZ, LinkOptions

POSE_MESSAGES, POSE_HZ = ("ATTITUDE", "LOCAL_POSITION_NED"), 50
FRAME_BYTES = {"HIGHRES_IMU": 75, "SCALED_IMU": 36, "RAW_IMU": 41, "ATTITUDE": 40, "LOCAL_POSITION_NED": 40}
AUTOPILOTS = {mavlink.MAV_AUTOPILOT_PX4: "a PX4", mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA: "an ArduPilot"}
OUR_SYSTEM = 254  # not a ground station's 255, whose silence can set off a failsafe
WRAP_S = 2**32 / 1e6  # a 32-bit count of milliseconds wraps on a multiple of this too
WATCH_S = 1.0
ENOUGH_MESSAGES = 20

logger = logging.getLogger(__name__)


class MavlinkLink(serial_port.SerialLink):
    def __init__(self, address: str, options: LinkOptions) -> None:
        super().__init__(address, options)
        self._candidates = [options.message] if options.message else list(IMU_MESSAGES)
        self._require_baud_for(self._candidates[0])
        self._autopilot: tuple[int, int] | None = None  # its system and component
        self._message = ""
        self._counts: Counter[str] = Counter()  # since `_counted_from_s`
        self._counted_from_s = 0.0
        self._slow_watches = 0
        self._is_refused = False
        self._sequence = self._frames_lost = 0  # the latter since the last IMU message
        self._imu_received_s = 0.0
        self._attitude: Any = None

    def connect(self) -> None:
        super().connect()
        self._codec = mavlink.MAVLink(self, OUR_SYSTEM, mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self._codec.robust_parsing = True
        if self._autopilot is None:
            self._find_autopilot()
            self._choose_message()
        else:
            self._wake()
            self._request_streams()

    def receive(self) -> None:
        self._dispatch()
        if time.monotonic() - self._counted_from_s >= WATCH_S:
            self._watch_rate()

    def _find_autopilot(self) -> None:
        deadline_s, wake_s = time.monotonic() + serial_port.PATIENCE_S, 0.0
        while self._autopilot is None:
            if time.monotonic() > deadline_s:
                advice = "and that this port speaks MAVLink (or give --protocol text)"
                raise self.nothing_usable("MAVLink heartbeat from an autopilot", advice)
            if time.monotonic() > wake_s:
                self._wake()
                wake_s = time.monotonic() + 1
            self._dispatch()

    def _choose_message(self) -> None:
        """Take the best IMU message that really comes, whatever the autopilot answers."""
        rates = []
        for message in self._candidates:
            self._message, self._is_refused = message, False
            clock = DeviceClock(1 / self.options.rate_hz, WRAP_S)
            self.inbox = Inbox(Frame(MAVLINK_IMU[message], self.options.mount_deg), clock)
            self._request(message, self.options.rate_hz)
            self._restart_count()
            # ENOUGH_MESSAGES take 0.4 s at the slowest usable rate. A slow stream is reported by the watch.
            while time.monotonic() - self._counted_from_s < (0.1 if self._is_refused else 1) * WATCH_S:
                self._dispatch()
                if self._counts[message] >= ENOUGH_MESSAGES:
                    return self._request_streams()
            rates.append(f"{message} " + ("was refused" if self._is_refused else f"came at {self._rate_hz():.0f} Hz"))
        raise DinsioError(
            f"{self.name} gives no IMU stream of {SLOWEST_HZ} Hz or more ({', '.join(rates)}): "
            "check that our TX goes to its RX, and on PX4 set MAV_n_RATE to 0"
        )

    def _watch_rate(self) -> None:
        rate_hz, wanted_hz = self._rate_hz(), self.options.rate_hz
        self._slow_watches = self._slow_watches + 1 if rate_hz < 0.8 * wanted_hz else 0
        if self._slow_watches == 2:  # asking once did not help
            logger.warning("%s sends %s at %.0f Hz: asking again for %d", self.name, self._message, rate_hz, wanted_hz)
        if not self._counts:
            self._wake()
        if self._slow_watches:
            self._request_streams()
        self._restart_count()

    def _rate_hz(self) -> float:
        return self._counts[self._message] / (time.monotonic() - self._counted_from_s)

    def _restart_count(self) -> None:
        self._counts.clear()
        self._counted_from_s = time.monotonic()

    def _require_baud_for(self, message: str) -> None:
        rate_hz = self.options.rate_hz
        bytes_per_s = FRAME_BYTES[message] * rate_hz + sum(FRAME_BYTES[name] for name in POSE_MESSAGES) * POSE_HZ
        or_else = "ask for less with --rate or --message"
        self.require_baud(bytes_per_s, f"{message} at {rate_hz} Hz with the vehicle's pose", or_else)

    def _wake(self) -> None:
        """PX4 starts MAVLink on USB only after a heartbeat."""
        self._codec.heartbeat_send(mavlink.MAV_TYPE_GENERIC, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, 0)

    def _request_streams(self) -> None:
        self._request(self._message, self.options.rate_hz)
        for message in POSE_MESSAGES:
            self._request(message, POSE_HZ)
        self._restart_count()

    def _request(self, message: str, rate_hz: float) -> None:
        system, component = self._autopilot or (0, 0)
        parameters = (getattr(mavlink, f"MAVLINK_MSG_ID_{message}"), round(1e6 / rate_hz), 0, 0, 0, 0, 0)
        self._codec.command_long_send(system, component, mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, 0, *parameters)

    def _dispatch(self) -> None:
        data, received_s = self.read()
        messages: list[Any] = self._codec.parse_buffer(data) or []
        for message in messages:
            kind, sender = message.get_type(), (message.get_srcSystem(), message.get_srcComponent())
            if self._autopilot is None and kind == "HEARTBEAT" and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID:
                self._autopilot = sender
                self.vehicle = f"{AUTOPILOTS.get(message.autopilot, 'a MAVLink')} vehicle"
            if sender != self._autopilot:
                continue
            self._counts[kind] += 1
            self._frames_lost += (message.get_seq() - self._sequence - 1) % 256
            self._sequence = message.get_seq()
            if kind == self._message:
                self._on_imu(message, received_s)
            elif kind == "ATTITUDE":
                self._attitude = message
            elif kind == "LOCAL_POSITION_NED" and self._message:
                self._on_position(message)
            elif kind == "COMMAND_ACK" and message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
                self._is_refused = message.result != mavlink.MAV_RESULT_ACCEPTED

    def _on_imu(self, message: Any, received_s: float) -> None:
        t = message.time_boot_ms / 1e3 if self._message == "SCALED_IMU" else message.time_usec / 1e6
        values = (message.xacc, message.yacc, message.zacc, message.xgyro, message.ygyro, message.zgyro)
        # Autopilots send unevenly, so a gap is a loss only if frames are missing, or so long that their count wraps.
        is_counted = received_s - self._imu_received_s < 0.2
        self.inbox.put(Sample(t, values, received_s), self._frames_lost if is_counted else sys.maxsize)
        self._frames_lost, self._imu_received_s = 0, received_s

    def _on_position(self, message: Any) -> None:
        """Half a turn about x takes north-east-down to north-west-up, and forward-right-down to our body frame."""
        attitude, quaternion = self._attitude, (math.nan,) * 4
        if attitude and abs(attitude.time_boot_ms - message.time_boot_ms) < 100:
            angles = (attitude.roll, -attitude.pitch, -attitude.yaw)
            quaternion = euler_quaternion(*angles) if math.isfinite(sum(angles)) else quaternion
        pose = (message.x, -message.y, -message.z, *quaternion, message.vx, -message.vy, -message.vz)
        self.inbox.put_pose(message.time_boot_ms / 1e3, pose)
