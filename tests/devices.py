"""What the tests of the live links share."""

import time
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
from dinsio.firmware_bridge.emulators import Script
from dinsio.firmware_bridge.emulators.crazyflie import CrazyflieEmulator
from dinsio.firmware_bridge.emulators.mavlink import MavlinkEmulator
from dinsio.firmware_bridge.emulators.text import TextEmulator
from dinsio.firmware_bridge.links import LinkOptions, open_link
from dinsio.firmware_bridge.logs.conventions import NO_OPTIONS
from dinsio.onboard import Trajectory
from scipy.spatial.transform import Rotation

EMULATORS = {"crazyflie": CrazyflieEmulator, "mavlink": MavlinkEmulator, "text": TextEmulator}
READINGS = np.array([0.3, -0.5, 9.79, 0.01, -0.02, 0.03])
POSE = np.array([1.0, -2.0, 3.0, *Rotation.from_euler("xyz", [0.1, -0.2, 2.0]).as_quat(), 0.4, -0.5, 0.6])


def steady(readings=READINGS, vehicle="crazyflie"):
    """A flight in which every value is constant and different from the others."""
    return Script(
        np.array([[0, *readings], [100, *readings]]),
        Trajectory.from_rows(np.array([[0, *POSE], [100, *POSE]])),
        vehicle,
    )


def protocol_of(device):
    return "text" if isinstance(device, TextEmulator) else "mavlink"


@contextmanager
def connected(device, declared=NO_OPTIONS, **options):
    """Play the device and open a link to it."""
    with device:
        source = open_link(device.address, LinkOptions(protocol_of(device), **options), declared)
        with closing(source.batches):
            yield source


@dataclass
class Received:
    batches: list

    @property
    def imu(self):
        return np.concatenate([batch.imu for batch in self.batches])

    @property
    def steps_s(self):
        return np.diff(self.imu[:, 0])

    @property
    def poses(self):
        return np.concatenate([batch.reference.rows() for batch in self.batches if batch.reference])

    @property
    def lost(self):
        return sum(batch.lost for batch in self.batches)


def receive(source, samples, after=None):
    """Read at least this many more samples."""
    batches, deadline_s = after.batches if after else [], time.monotonic() + 30
    while samples > 0:
        assert time.monotonic() < deadline_s, f"{samples} samples never came"
        batches.append(next(source.batches))
        samples -= len(batches[-1].imu)
    return Received(batches)


def wait_until(condition):
    deadline_s = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.002)
