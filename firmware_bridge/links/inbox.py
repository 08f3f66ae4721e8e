"""The bounded hand-over from the thread that reads a link to the loop."""

import math
import sys
from collections import deque
from queue import Empty, SimpleQueue

import numpy as np

from ...onboard import Batch, Trajectory
from .clock import DeviceClock, LossCounter, Sample
from .frames import Frame

CAPACITY = 60_000  # samples: a minute at the fastest rate
LONGEST_WAIT_S = 0.02


class Inbox:
    def __init__(self, frame: Frame, clock: DeviceClock) -> None:
        self.clock = clock
        self._frame = frame
        self._losses = LossCounter()
        self._overflow = self._most_lost = 0
        self._samples: SimpleQueue[tuple[Sample, int]] = SimpleQueue()
        self._poses: deque[tuple[float, ...]] = deque(maxlen=CAPACITY)
        self._pose_t = -math.inf

    def put(self, sample: Sample, most_lost: int = sys.maxsize) -> None:
        """Add a sample with its raw stamp. A protocol that numbers its frames can bound the loss before it."""
        self._most_lost += most_lost
        if not math.isfinite(sample.t + sum(sample.values)):
            return  # it is counted with the gap that it leaves
        samples = self.clock.place(sample)
        for placed in samples:
            lost = self._overflow + min(self._losses.missing_before(placed.t, self.clock.period_s), self._most_lost)
            if self._samples.qsize() < CAPACITY:
                self._samples.put((placed, lost))
                self._overflow = 0
            else:
                self._overflow = lost + 1
        if samples:  # else the clock is holding them back, and the bound waits with them
            self._most_lost = 0

    def put_pose(self, stamp_s: float, pose: tuple[float, ...]) -> None:
        """Add the vehicle's own position, quaternion and velocity, in our conventions."""
        t = self.clock.locate(stamp_s)
        if t is not None and t > self._pose_t and not any(map(math.isinf, pose)):
            self._pose_t = t
            self._poses.append((t, *pose))

    def take(self) -> Batch:
        """All that has arrived, after a short wait if that is nothing."""
        try:
            first, lost = self._samples.get(timeout=LONGEST_WAIT_S)
        except Empty:
            return Batch(np.empty((0, 7)), self._take_poses())
        rows = [(first.t, *first.values)]
        for _ in range(self._samples.qsize()):
            sample, lost_before = self._samples.get()
            rows.append((sample.t, *sample.values))
            lost += lost_before
        return Batch(np.dot(rows, self._frame.imu), self._take_poses(), lost, first.received_s)

    def _take_poses(self) -> Trajectory | None:
        if not self._poses:
            return None
        rows = np.array([self._poses.popleft() for _ in range(len(self._poses))])
        return Trajectory(rows[:, 0], rows[:, 1:4], np.dot(rows[:, 4:8], self._frame.attitude), rows[:, 8:])
