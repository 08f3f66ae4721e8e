import numpy as np
import pytest
from dinsio.firmware_bridge.links import inbox
from dinsio.firmware_bridge.links.clock import DeviceClock, LossCounter, Sample
from dinsio.firmware_bridge.links.frames import Frame
from dinsio.firmware_bridge.logs import Conventions
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

WRAP_MS = 2**24


def place(stamps_ms, arrivals_ms):
    """The indices of the stamps that were kept, and their times in ms."""
    clock = DeviceClock(0.005, WRAP_MS / 1000)
    placed = [
        sample
        for index, (stamp, arrival) in enumerate(zip(stamps_ms, arrivals_ms, strict=True))
        for sample in clock.place(Sample(stamp / 1000, (index,), arrival / 1000))
    ]
    return np.array([sample.values[0] for sample in placed]), 1000 * np.array([sample.t for sample in placed])


@given(
    st.integers(WRAP_MS - 600, WRAP_MS),
    st.dictionaries(st.integers(0, 24).map(lambda slot: 4 * slot), st.integers(4, 23)),
    st.sampled_from([1, 16]),
)
def test_corrupt_stamps_around_a_wrap_cost_only_themselves(start_ms, flipped_bits, burst_ms):
    true_ms = 5 * np.arange(120)
    stamps_ms = (start_ms + true_ms) % WRAP_MS
    for index, bit in flipped_bits.items():
        stamps_ms[index] ^= 1 << bit
    kept, t_ms = place(stamps_ms, np.ceil(true_ms / burst_ms) * burst_ms)

    assert (np.diff(t_ms) > 0).all()
    is_sound = ~np.isin(kept, list(flipped_bits))
    assert np.ptp((t_ms - true_ms[kept])[is_sound]) < 1e-6
    assert kept[-1] == 119
    assert len(kept) >= 120 - 4 * len(flipped_bits)


@given(st.lists(st.tuples(st.integers(0, WRAP_MS - 1), st.integers(1, 5), st.integers(0, 50)), max_size=20))
def test_time_only_moves_forward_whatever_the_stamps(runs):
    stamps_ms = [start + 5 * index for start, length, _ in runs for index in range(length)]
    waits_ms = [wait for _, length, wait in runs for _ in range(length)]
    assert (np.diff(place(stamps_ms, np.cumsum(waits_ms))[1]) > 0).all()


def test_a_reboot_becomes_a_gap_as_long_as_the_host_waited():
    kept, t_ms = place([90_000, 90_005, 90_010, 700, 705, 710], [0, 5, 10, 2010, 2015, 2020])
    assert len(kept) == 6
    assert np.diff(t_ms) == pytest.approx([5, 5, 2000, 5, 5])


def test_a_gap_that_arrives_late_keeps_the_devices_time():
    _, t_ms = place([0, 5, 10, 800, 805, 810], [0, 5, 10, 12, 13, 14])
    assert t_ms == pytest.approx([0, 5, 10, 800, 805, 810])


@pytest.mark.parametrize(("jitter_ms", "period_ms", "loss"), [(0, 5, 0.1), (3, 5, 0), (1, 5, 0.1), (0, 5.2, 0)])
def test_losses_are_counted_and_jitter_is_not(jitter_ms, period_ms, loss):
    random = np.random.default_rng(0)
    t_ms = period_ms * np.arange(5000) + random.integers(0, jitter_ms + 1, 5000)
    arrives = random.random(5000) >= loss
    counter = LossCounter()
    assert sum(counter.missing_before(t / 1000, 0.005) for t in t_ms[arrives]) == pytest.approx((~arrives).sum(), abs=2)


@given(st.tuples(*[st.floats(-180, 180)] * 3))
def test_the_mount_turns_readings_and_attitudes_alike(mount_deg):
    frame, mount = Frame(Conventions(), mount_deg), Rotation.from_euler("xyz", mount_deg, degrees=True)
    row, attitude = np.array([7.0, 1, 2, 3, 4, 5, 6]), Rotation.from_rotvec([0.3, -0.2, 1])
    assert row @ frame.imu == pytest.approx([7, *mount.apply(row[1:4]), *mount.apply(row[4:])])
    assert Rotation.from_quat(attitude.as_quat() @ frame.attitude).approx_equal(attitude * mount.inv(), atol=1e-7)


def test_a_full_inbox_counts_what_it_turns_away(monkeypatch):
    monkeypatch.setattr(inbox, "CAPACITY", 10)
    box = inbox.Inbox(Frame(Conventions(), (0, 0, 0)), DeviceClock(0.005, 1e6))
    for index in range(25):
        box.put(Sample(index * 0.005, (0,) * 6, index * 0.005))
    assert len(box.take().imu) == 10
    box.put(Sample(0.125, (0,) * 6, 0.125))
    assert box.take().lost == 15
