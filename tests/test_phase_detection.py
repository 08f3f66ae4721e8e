import numpy as np
import pytest
from dinsio.benchmarks.phase_detection import Boundary, Tally, boundaries, detections, match, nanobench_boundaries
from dinsio.firmware_bridge.fetch import flights
from dinsio.onboard import Status

T = np.arange(1500) / 100
# Spin-up at 2 s, lift-off at 3, first contact at 11, one bounce, and the motor cut at 11.6.
HEIGHT_M = 0.05 + np.interp(T, [3, 4, 10, 11, 11.3, 11.7], [0, 1, 1, 0, 0.06, 0])
PWM = np.interp(T, [1.99, 2, 2.6, 3, 11.6, 11.61], [0, 40000, 40000, 56000, 56000, 0])
UP, DOWN = "take-off", "touchdown"


@pytest.mark.parametrize(
    ("detected", "tally"),
    [
        ([(UP, 3.1), (DOWN, 11.0)], Tally(2, 0, 0)),
        ([(UP, 2.1), (DOWN, 2.3), (UP, 3.1), (DOWN, 11.0), (UP, 11.2), (DOWN, 11.8)], Tally(2, 0, 0)),
        ([(UP, 2.1), (DOWN, 11.8)], Tally(1, 0, 1)),  # spin-up is no take-off
        ([(UP, 3.0), (UP, 3.2), (DOWN, 11.0)], Tally(2, 1, 0)),
        ([(UP, 4.0), (DOWN, 7.0), (UP, 7.5), (DOWN, 13.0)], Tally(0, 4, 2)),
        ([(DOWN, 3.1), (UP, 11.9)], Tally(0, 2, 2)),
        ([], Tally(0, 0, 2)),
    ],
)
def test_detections_are_matched_one_to_one(detected, tally):
    assert match(detected, boundaries(T, HEIGHT_M, PWM)) == tally


def test_matching_is_not_greedy_and_tallies_add_up():
    expected = [Boundary(UP, 0, 9, optional=True), Boundary(UP, 0, 3), Boundary(UP, 0, 1)]
    assert match([(UP, 0.5), (UP, 2)], expected) == Tally(2, 0, 0)
    assert sum([Tally(2, 0, 0), match([(UP, 1)], []), Tally(1, 0, 1)], Tally()).f1 == 0.75


def required(found):
    return [each.kind for each in found if not each.optional]


def test_nothing_is_required_that_the_log_does_not_show():
    assert required(boundaries(T, HEIGHT_M, 0 * PWM)) == []  # lifted by hand
    assert required(boundaries(T, 0 * HEIGHT_M, PWM)) == []
    for end in (800, 1110):
        assert required(boundaries(T[:end], HEIGHT_M[:end], PWM[:end])) == [UP]


def test_detections_follow_the_phase_and_ignore_other_flags():
    rest, takeoff, flight, landing = Status.REST, Status.TAKEOFF, Status.FLIGHT, Status.LANDING
    rows = np.zeros((9, 18))
    rows[:, 0] = np.arange(9)
    rows[:, -1] = [rest, rest | Status.GAP, takeoff, flight, flight | Status.TRIMMED, landing, rest, flight, rest]
    assert detections(rows) == [(UP, 2), (UP, 7), (DOWN, 5), (DOWN, 8)]


def test_each_real_flight_has_one_take_off_and_one_touchdown(data):
    for flight in flights("nanobench", "train") + flights("nanobench", "val"):
        found = nanobench_boundaries(flight.path(data), flight.usable_s)
        assert required(found) == ([UP] if flight.name == "B9_trefoil_fast_rep1" else [UP, DOWN]), flight.name
        assert max(each.latest_s - each.earliest_s for each in found) < 3
