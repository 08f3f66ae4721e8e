"""A Crazyflie link that we open, reopen and close ourselves, without ever sending a setpoint."""

import logging
import threading
import time
from tempfile import TemporaryDirectory

import cflib.crtp
from cflib.crazyflie import Crazyflie
from cflib.crazyflie.log import CHAN_LOGDATA
from cflib.crtp.crtpstack import CRTPPacket, CRTPPort

from ...onboard import DinsioError
from . import crazyflie
from .link import LinkDown
from .options import LinkOptions

ADVICE = {
    "radio": "Check that the Crazyradio is plugged in and has Bitcraze's udev rules, that the drone is on, "
    "and the channel and address in the URI",
    "usb": "Check the cable, that Bitcraze's udev rules are installed, and that no other client is connected",
    "udp": "Check the host and port, and that the emulator or simulator is running",
}
FIRST_ATTEMPTS = 3  # one lost UDP reply stalls cflib's handshake
STALL_S = 1.0
LONGEST_HANDSHAKE_S = 60.0
NULL_PACKET = 0xFF

# Without a handler, Python would print cflib's tracebacks for failures that we report in one line.
logging.getLogger("cflib").addHandler(logging.NullHandler())


class OwnedCrazyflie(crazyflie.CrazyflieLink):
    wants_priority = True

    def __init__(self, uri: str, options: LinkOptions) -> None:
        self._advice = ADVICE.get(uri.partition("://")[0])
        if self._advice is None:
            raise DinsioError(f"{uri} is not a link that dinsio reads: use radio://, usb://, udp:// or a serial port")
        if not cflib.crtp.CLASSES:  # each call adds every driver again
            cflib.crtp.init_drivers()
        # cflib's cache loader calls eval, so the cache is private. It makes reconnections quick.
        self._cache = TemporaryDirectory(prefix="dinsio-")
        super().__init__(self._new_crazyflie(), options)
        self.name = uri
        self._param_thread = None

    def connect(self) -> None:
        # Later failures are retried by the reader.
        for _ in range(FIRST_ATTEMPTS - 1 if self.vehicle is None else 0):
            try:
                return self._connect_once()
            except LinkDown:
                self.disconnect()
        self._connect_once()

    def disconnect(self) -> None:
        # The blocks stay: the firmware drops them a second later, and any new connection resets them.
        self._blocks.clear()
        cf, driver = self.cf, self._driver
        if driver is not None and hasattr(driver, "in_queue"):  # cflib's optional C++ driver has none
            # Wake cflib's dispatcher, or closing would wait out its one-second read.
            cf.incoming.stop()
            driver.in_queue.put(None)
        cf.close_link()
        if self._param_thread is not None:
            self._param_thread.close()  # it can miss cflib's own first request to stop
        self._driver = self._param_thread = None

    def release(self) -> None:
        self.disconnect()
        self._cache.cleanup()

    def _new_crazyflie(self) -> Crazyflie:
        cf = Crazyflie(rw_cache=self._cache.name)
        # close_link() sends zero thrust, which would drop a flying drone.
        cf.commander.send_setpoint = lambda *_, **__: None
        # Each ping's reply costs a percentile on the thread that delivers our samples.
        cf.link_statistics.start = lambda: None
        self._driver = None
        return cf

    def _connect_once(self) -> None:
        self.cf = self._new_crazyflie()
        self._shake_hands()
        super().connect()

    def _shake_hands(self) -> None:
        """cflib sets no deadline, so this gives up once the replies stop."""
        finished, progress, failures = threading.Event(), threading.Event(), []

        def on_packet(packet: CRTPPacket) -> None:
            if (packet.port, packet.channel) != (CRTPPort.LOGGING, CHAN_LOGDATA):
                progress.set()

        def on_failure(_uri: str, reason: str) -> None:
            failures.append(" ".join(reason.partition("Traceback")[0].split()))
            finished.set()

        cf = self.cf
        cf.connected.add_callback(lambda _uri: finished.set())
        cf.connection_failed.add_callback(on_failure)
        cf.connection_lost.add_callback(on_failure)
        cf.packet_received.add_callback(on_packet)
        cf.open_link(self.name)
        self._driver, self._param_thread = cf.link, cf.param.param_updater

        deadline_s = time.monotonic() + LONGEST_HANDSHAKE_S
        while not finished.wait(STALL_S):
            if not progress.is_set() or self.stopping.is_set() or time.monotonic() > deadline_s:
                raise LinkDown(f"the handshake with {self.name} stalled. {self._advice}")
            progress.clear()
        cf.packet_received.remove_callback(on_packet)
        if failures:
            raise LinkDown(f"no Crazyflie at {self.name} ({failures[0]}). {self._advice}")

    def _watch(self, silent_s: float) -> None:
        super()._watch(silent_s)
        if silent_s > crazyflie.WATCH_S and self.name.startswith("udp"):
            self.cf.send_packet(CRTPPacket(NULL_PACKET))  # UDP learns that its peer has gone only by sending
