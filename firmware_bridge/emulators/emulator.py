"""What all emulators share: a clock, periodic streams, and faults."""

import math
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

from ...onboard import DinsioError
from .script import Script
from .wires import Wire

UPTIME_US = 20_000_000  # on the device's clock when the flight starts
BOOT_S = 0.5
LONGEST_WAIT_S = 0.02
LINGER_S = 0.3  # after the flight, for the host to read the last of it

Self = TypeVar("Self", bound="Emulator")


@dataclass(frozen=True)
class Faults:
    """Times count from the start of the flight. Loss, corruption and bursts strike the streams, not the replies."""

    loss: float = 0.0  # the share of packets that vanish
    corrupt: float = 0.0  # the share with one bit flipped
    burst_ms: float = 0.0  # packets are held back and sent together this often
    silence_at_s: float = math.inf
    silence_s: float = 2.0
    reboot_at_s: float = math.inf
    wrap_at_s: float = math.inf
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.loss <= 1 and 0 <= self.corrupt <= 1):
            raise DinsioError("loss and corruption are shares of the packets, from 0 to 1")
        times = (self.burst_ms, self.silence_at_s, self.silence_s, self.reboot_at_s, self.wrap_at_s)
        if not all(value >= 0 for value in times) or self.burst_ms > 1000:
            raise DinsioError("the times of faults cannot be negative, nor a burst longer than 1000 ms")


NO_FAULTS = Faults()


@dataclass
class Stream:
    period_us: int
    due_us: int
    packet: Callable[[float, int], bytes]  # from the flight's time in s and the device's clock in µs


class Emulator(ABC):
    """The flight starts when a host first listens. Use `play`, or `with` to play in a thread until the block ends."""

    wrap_us: int  # where its stamps start again from zero
    framing_bytes = 0  # at the start of a packet, which corruption spares

    def __init__(self, script: Script, wire: Wire, faults: Faults) -> None:
        self.script, self.wire, self.faults = script, wire, faults
        self.streams: dict[Hashable, Stream] = {}
        self.lock = threading.RLock()  # held while the device acts, so that another thread can step in between
        self.started_s: float | None = None
        self._random = random.Random(faults.seed)
        self._stop = threading.Event()
        self._is_plugged = True
        self._clock_us = UPTIME_US
        if math.isfinite(faults.wrap_at_s):
            self._clock_us = (self.wrap_us - round(1e6 * faults.wrap_at_s)) % self.wrap_us
        self._reboot_at_s, self._silence_at_s = faults.reboot_at_s, faults.silence_at_s
        self._silent_until_us = 0
        self._burst_due_us = 0
        self._held: list[bytes] = []

    @property
    def address(self) -> str:
        return self.wire.address

    @property
    def now_us(self) -> int:
        """The flight's time, which is negative just before it starts."""
        return 0 if self.started_s is None else round(1e6 * (time.monotonic() - self.started_s))

    @abstractmethod
    def boot(self) -> None:
        """Return to the state after power-on. `streams` is already empty."""

    @abstractmethod
    def hear(self, data: bytes) -> None:
        """Act on what a host sent. It is called with nothing too, for as long as a host is there."""

    def start_flight(self, in_s: float = 0.0) -> None:
        if self.started_s is None:
            self.started_s = time.monotonic() + in_s

    def stream(self, key: Hashable, period_us: int, packet: Callable[[float, int], bytes]) -> None:
        """Start a stream or change its period. It stays on the grid of its period, as a firmware's timer does."""
        now_us = max(self.now_us, 0)
        if key in self.streams and self.streams[key].period_us == period_us:
            now_us = self.streams[key].due_us
        self.streams[key] = Stream(period_us, -(-now_us // period_us) * period_us, packet)

    def fall_silent(self, duration_s: float) -> None:
        with self.lock:
            self._silent_until_us = self.now_us + round(1e6 * min(duration_s, 1e9))

    def reboot(self, boot_s: float = BOOT_S) -> None:
        with self.lock:
            self._clock_us = -(self.now_us // 1000 * 1000)
            self._silent_until_us = self.now_us + round(1e6 * boot_s)
            self.streams.clear()
            self.boot()

    def unplug(self) -> None:
        with self.lock:
            if self._is_plugged:
                self._is_plugged = False
                self.wire.unplug()

    def plug(self) -> None:
        with self.lock:
            self.wire.plug()
            self._is_plugged = True

    def play(self, loop: bool = False) -> None:
        """Serve hosts until the flight is over, or with `loop` for ever."""
        end_us = math.inf if loop else 1e6 * self.script.duration_s
        self.boot()
        try:
            while not self._stop.is_set() and self.now_us < end_us + 1e6 * LINGER_S:
                due_us = min((stream.due_us for stream in list(self.streams.values())), default=math.inf)
                wait_s = (due_us - self.now_us) / 1e6 if due_us < end_us and self.started_s else math.inf
                data = self._read(min(max(wait_s, 0), LONGEST_WAIT_S))
                with self.lock:
                    self._strike()
                    if self.started_s is not None:
                        self._send_due(min(self.now_us, end_us - 1), is_heard=data is not None)
                    if data is not None and self._is_plugged and not self._is_silent(self.now_us):
                        self.hear(data)
        finally:
            self.unplug()

    def __enter__(self: Self) -> Self:
        self._thread = threading.Thread(target=self.play, args=(True,), name="dinsio emulator", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _read(self, timeout_s: float) -> bytes | None:
        try:
            if self._is_plugged:
                return self.wire.read(timeout_s)
        except (OSError, ValueError):  # another thread has just unplugged it
            pass
        time.sleep(min(timeout_s, 0.002))
        return None

    def _is_silent(self, at_us: int) -> bool:
        return max(at_us, 0) < self._silent_until_us

    def _strike(self) -> None:
        if self.started_s is not None and self.now_us >= 1e6 * self._reboot_at_s:
            self._reboot_at_s = math.inf
            self.reboot()
        if self.started_s is not None and self.now_us >= 1e6 * self._silence_at_s:
            self._silence_at_s = math.inf
            self.fall_silent(self.faults.silence_s)

    def _send_due(self, now_us: float, is_heard: bool) -> None:
        while self.streams:
            stream = min(self.streams.values(), key=lambda stream: stream.due_us)
            if stream.due_us > now_us:
                break
            packet = stream.packet(stream.due_us / 1e6, stream.due_us + self._clock_us)
            if not self._is_silent(stream.due_us) and self._random.random() >= self.faults.loss:
                self._held.append(self._damage(packet) if self._random.random() < self.faults.corrupt else packet)
            stream.due_us += stream.period_us
        if self._held and self.now_us >= self._burst_due_us:
            if is_heard and self._is_plugged:
                self.wire.write(self._held)
            self._held = []
            burst_us = round(1000 * self.faults.burst_ms)
            self._burst_due_us = (self.now_us // burst_us + 1) * burst_us if burst_us else 0

    def _damage(self, packet: bytes) -> bytes:
        damaged = bytearray(packet)
        damaged[self._random.randrange(self.framing_bytes, len(packet))] ^= 1 << self._random.randrange(8)
        return bytes(damaged)
