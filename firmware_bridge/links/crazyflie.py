"""Our two log blocks on a Crazyflie that is connected. Nothing else about it is touched, so it can be a user's own."""

import logging
import math
import struct
import time
from queue import Empty, SimpleQueue

from cflib.crazyflie import Crazyflie
from cflib.crazyflie.log import CHAN_SETTINGS, CMD_START_LOGGING, LogConfig
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort

from ...onboard import DinsioError
from ..logs.conventions import CRAZYFLIE
from .clock import DeviceClock, Sample
from .frames import Frame
from .inbox import Inbox
from .link import Link, LinkDown
from .options import DEFAULT_LINK, LinkOptions

IMU_VARIABLES = {f"{sensor}.{axis}": "float" for sensor in ("acc", "gyro") for axis in "xyz"}
# Half floats make the pose fit a packet's 26 bytes. They are good to 0.06 degrees and 0.05% of the speed.
POSE_VARIABLES = {f"stateEstimate.{name}": "float" for name in "xyz"} | {
    f"stateEstimate.{name}": "FP16" for name in ("qx", "qy", "qz", "qw", "vx", "vy", "vz")
}
IMU_PERIOD_MS, OLD_IMU_PERIOD_MS, POSE_PERIOD_MS = 5, 10, 20
CMD_START_IN_MS = 8  # in the firmware since 2024.10, but not in cflib
PLATFORM_VERSION_CHANNEL, GET_DEVICE_TYPE = 1, 2
UNNAMED = "a Crazyflie that does not tell its type"
VEHICLES = {
    "": UNNAMED,
    "Crazyflie 2.0": "crazyflie",
    "Crazyflie 2.1": "crazyflie",
    "Crazyflie 2.1 Brushless": "crazyflie-brushless",
}
REPLY_S = 1.0
WATCH_S = 0.1
SILENCE_S = 1.2  # after a second without radio contact, the firmware has deleted every block

logger = logging.getLogger(__name__)


class CrazyflieLink(Link):
    wants_priority = False  # it would outrank the user's own control loop

    def __init__(self, cf: Crazyflie, options: LinkOptions = DEFAULT_LINK) -> None:
        super().__init__(cf.link_uri or "the Crazyflie")
        self.cf = cf
        self.inbox = Inbox(Frame(CRAZYFLIE, options.mount_deg), DeviceClock(IMU_PERIOD_MS / 1000, 2**24 / 1000))
        self._blocks: list[LogConfig] = []  # on the drone, or on their way
        self._configs: dict[str, LogConfig] = {}
        self._heard_s = 0.0

    def connect(self) -> None:
        if not self.cf.is_connected():
            raise LinkDown(f"{self.name} is not connected: open its link and wait for `connected` first")
        self._identify()
        # cflib follows a new block with its own start command, so ours must wait for that one's reply.
        imu = self._start_block("dinsio IMU", IMU_VARIABLES, OLD_IMU_PERIOD_MS)
        reply = self._ask(CRTPPort.LOGGING, CHAN_SETTINGS, struct.pack("<BBH", CMD_START_IN_MS, imu.id, IMU_PERIOD_MS))
        if not reply:
            raise LinkDown(f"{self.name} stopped answering: move it closer to the radio, and close other clients")
        period_ms = IMU_PERIOD_MS if reply[2:3] == b"\0" else OLD_IMU_PERIOD_MS
        if period_ms == OLD_IMU_PERIOD_MS:
            logger.warning("%s logs at 100 Hz. For 200 Hz, update its firmware to 2024.10 or later", self.name)
        self.inbox.clock.period_s = period_ms / 1000
        imu.data_received_cb.add_callback(self._on_imu)

        if all(map(self._has_variable, POSE_VARIABLES)):
            pose = self._start_block("dinsio pose", POSE_VARIABLES, POSE_PERIOD_MS)
            pose.data_received_cb.add_callback(self._on_pose)
        else:
            logger.warning("%s does not log stateEstimate, so there will be no reference.csv", self.name)
        self._heard_s = time.perf_counter()

    def listen(self) -> None:
        while not self.stopping.wait(WATCH_S):
            self._watch(time.perf_counter() - self._heard_s)

    def disconnect(self) -> None:
        while self._blocks:
            block = self._blocks.pop()
            block.data_received_cb.callbacks.clear()
            # A reconnection empties cflib's list, and the firmware's with it.
            if block in self.cf.log.log_blocks:
                block.delete()
            # The reply may never come, and cflib would go on counting the block against its owner's sixteen.
            block.added = block.started = block.pending = False

    def _watch(self, silent_s: float) -> None:
        if not self.cf.is_connected():
            raise LinkDown(f"{self.name} was disconnected")
        if silent_s > SILENCE_S:
            raise LinkDown(f"{self.name} went silent")

    def _identify(self) -> None:
        reply = self._ask(CRTPPort.PLATFORM, PLATFORM_VERSION_CHANNEL, bytes([GET_DEVICE_TYPE]))
        if not reply and self.vehicle is not None and self.vehicle != UNNAMED:
            raise LinkDown(f"{self.name} stopped answering")
        device_type = reply[1:].partition(b"\0")[0].decode("ascii", "replace")
        vehicle = VEHICLES.get(device_type, f"a {device_type!r}")
        if self.vehicle not in (None, vehicle):
            raise DinsioError(f"{self.name} came back as another vehicle, {device_type!r}: start a new run")
        self.vehicle = vehicle

    def _has_variable(self, name: str) -> bool:
        toc = self.cf.log.toc
        return toc is not None and toc.get_element_by_complete_name(name) is not None

    def _config(self, name: str, variables: dict[str, str], period_ms: int) -> LogConfig:
        """One for each connection. cflib's ids wrap at 255, so a new one for each retry could take a user's id."""
        if self._configs.get(name) not in self.cf.log.log_blocks:
            self._configs[name] = LogConfig(name, period_ms)
            for variable, wire_type in variables.items():
                self._configs[name].add_variable(variable, wire_type)
            self.cf.log.add_config(self._configs[name])
        self._configs[name].err_no = 0
        return self._configs[name]

    def _start_block(self, name: str, variables: dict[str, str], period_ms: int) -> LogConfig:
        try:
            block = self._config(name, variables, period_ms)
            self._blocks.append(block)
            with _Replies(self.cf, CRTPPort.LOGGING, CHAN_SETTINGS, bytes([CMD_START_LOGGING, block.id])) as replies:
                block.start()
                replies.wait()
        except (AttributeError, KeyError) as error:  # cflib's way of saying that slots or variables are lacking
            raise LinkDown(f"{self.name} cannot take the log block '{name}': {error}") from error
        if block.err_no:
            raise LinkDown(f"{self.name} refused the log block '{name}' (error {block.err_no}): use fewer of your own")
        if not replies.reply:
            raise LinkDown(f"{self.name} did not start the log block '{name}': move it closer to the radio")
        return block

    def _ask(self, port: int, channel: int, request: bytes) -> bytes:
        """Send a request that cflib has no method for. Its reply repeats the command and, for a block, the id."""
        packet = CRTPPacket(data=request)
        packet.set_header(port, channel)
        with _Replies(self.cf, port, channel, request[:2]) as replies:
            for _ in range(2):
                self.cf.send_packet(packet)
                if replies.wait():
                    return replies.reply
        return b""

    def _on_imu(self, stamp_ms: int, values: dict[str, float], _block: LogConfig) -> None:
        self._heard_s = time.perf_counter()
        self.inbox.put(Sample(stamp_ms / 1000, tuple(values.values()), self._heard_s))

    def _on_pose(self, stamp_ms: int, values: dict[str, float], _block: LogConfig) -> None:
        pose = tuple(values.values())
        norm = math.hypot(*pose[3:7]) or math.nan
        self.inbox.put_pose(stamp_ms / 1000, (*pose[:3], *(part / norm for part in pose[3:7]), *pose[7:]))


class _Replies:
    """Catches a reply. It uses `packet_received`, the one list of callbacks that is safe to change in flight."""

    def __init__(self, cf: Crazyflie, port: int, channel: int, prefix: bytes) -> None:
        self.reply = b""
        self._cf, self._header, self._prefix = cf, (port, channel), prefix
        self._caught: SimpleQueue[bytes] = SimpleQueue()

    def __enter__(self) -> "_Replies":
        self._cf.packet_received.add_callback(self._on_packet)
        return self

    def __exit__(self, *_: object) -> None:
        self._cf.packet_received.remove_callback(self._on_packet)

    def wait(self) -> bool:
        try:
            self.reply = self._caught.get(timeout=REPLY_S)
        except Empty:
            return False
        return True

    def _on_packet(self, packet: CRTPPacket) -> None:
        if (packet.port, packet.channel) == self._header and packet.data.startswith(self._prefix):
            self._caught.put(bytes(packet.data))
