from dataclasses import replace

import numpy as np
import pytest
from dinsio.benchmarks.uncertainty import coverage, widened_to_fit
from dinsio.firmware_bridge.logs import Log
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import Odometry

PLAN = Plan("wander", 40, speed_mps=1.2)


def widened(flight):
    return widened_to_fit(Odometry(), [Log("no labels", flight.imu), Log("flight", flight.imu, flight.truth)])


def test_it_is_widened_until_it_covers_the_errors():
    flight = simulate(PLAN, Airframe(drag_per_s=0.8), rate_hz=100)
    before, after = (Odometry().reset(settings).step_many(flight.imu) for settings in (None, widened(flight)))
    assert coverage(before, flight.truth) < 0.85 and coverage(after, flight.truth) > 0.93


def test_it_is_never_narrowed_and_one_crash_does_not_widen_it():
    flight = simulate(Plan("hover", 60), rate_hz=100)
    velocity = flight.truth.velocity + np.outer(abs(flight.truth.t - 50) < 2, [3, 3, 3])
    crashed = replace(flight, truth=replace(flight.truth, velocity=velocity))
    assert widened(crashed).velocity_std_scale == Odometry().model.info.filter.velocity_std_scale


@pytest.mark.parametrize(("trim", "least", "most"), [("auto", 1.99, 2.01), ("off", 1.01, 1.5)])
def test_the_spread_of_an_untrimmed_offset_is_not_widened_again(trim, least, most):
    imu, odometry = simulate(Plan("hover", 10), rate_hz=100).imu[:1200], Odometry(trim=trim)
    settings = (replace(odometry.model.info.filter, velocity_std_scale=scale) for scale in (1.0, 2.0))
    plain, wide = (odometry.reset(each).step_many(imu)[-1, 14] for each in settings)
    assert least < wide / plain < most


def test_an_untrimmed_flight_is_covered_too():
    flight = simulate(replace(PLAN, sideways_takeoff_mps=1.0), Airframe(drag_per_s=0.9), rate_hz=100)
    assert coverage(Odometry().reset(widened(flight)).step_many(flight.imu), flight.truth) > 0.96
