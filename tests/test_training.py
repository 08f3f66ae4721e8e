import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from dinsio.firmware_bridge.logs import Log
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import DinsioError
from dinsio.onboard.bundled import model_path
from flights import save
from scipy.spatial.transform import Rotation

pytest.importorskip("torch")
import torch
from dinsio.benchmarks import cruise, model_building
from dinsio.benchmarks.model_building import Job, build_model
from dinsio.training import fit
from dinsio.training.airframe import describe_airframe, drag_mps2, flights_in, offset_mps2
from dinsio.training.checkpoint import Checkpoint
from dinsio.training.holdout import split
from dinsio.training.stretches import stretches_of

PLAN = Plan("wander", duration_s=15, speed_mps=1.0, turn_deg=60)
FLIGHTS = [simulate(PLAN, rate_hz=rate_hz, seed=seed) for seed, rate_hz in enumerate([100, 250, 60])]

KILLED_AT_STEP_7 = """
import os, signal, sys
from pathlib import Path
from dinsio.benchmarks.model_building import Job, build_model
from dinsio.training import fit
fit.CHECK_STEPS = 5
out, *logs = map(Path, sys.argv[1:])
build_model(Job(logs, steps=12), out, lambda *now: now == ("Training", 7, 12) and os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """These tests are about which weights come out. test_own_drone.py runs the cruise check."""
    monkeypatch.setattr(fit, "CHECK_STEPS", 5)
    monkeypatch.setattr(cruise, "simulated_responses", lambda *_: np.ones((2, 4)))


@pytest.fixture
def plain(tmp_path):
    return [save(flight, tmp_path / "plain" / f"{number}.csv") for number, flight in enumerate(FLIGHTS)]


@pytest.fixture
def labelled(tmp_path):
    return [save(flight, tmp_path / "labelled" / f"{n}.csv", labelled=True) for n, flight in enumerate(FLIGHTS)]


def built(out, logs, steps=4, **options):
    build_model(Job(logs, steps=steps, **options), out)
    return files(out)


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stretches(flight, labelled=True, name="flight"):
    return stretches_of(Log(name, flight.imu, flight.truth if labelled else None))


def test_no_labels_equals_removing_the_truth_and_the_seed_decides_the_rest(plain, labelled, tmp_path):
    removed = built(tmp_path / "removed", plain)
    assert set(removed) == {"model.onnx", "model.safetensors", "report.txt"}
    assert b"unknown without labels" in removed["report.txt"]
    assert built(tmp_path / "ignored", labelled, use_labels=False) == removed
    built(tmp_path / "seeded", plain, seed=1)
    first, other = (Checkpoint.load(tmp_path / name).network.head.weight for name in ("removed", "seeded"))
    assert not torch.equal(first, other)


def test_a_killed_training_resumes_to_the_same_model(plain, tmp_path):
    out, steps = tmp_path / "killed", []
    assert subprocess.run([sys.executable, "-c", KILLED_AT_STEP_7, out, *plain]).returncode == -signal.SIGKILL
    for other in Job(plain, steps=12, seed=1), Job(plain[:2], steps=12):
        with pytest.raises(DinsioError, match="other flights or options"):
            build_model(other, out)
    build_model(Job(plain, steps=12), out, lambda stage, done, _: stage == "Training" and steps.append(done))
    assert steps == list(range(6, 13))
    assert files(out) == built(tmp_path / "unbroken", plain, steps=12)


def test_it_stops_when_validation_no_longer_improves(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "LEARNING_RATE", 0.0)
    monkeypatch.setattr(fit, "PATIENCE_CHECKS", 1)
    assert b"best at step 5 of 10," in built(tmp_path / "out", plain, steps=1000)["report.txt"]


def test_a_training_that_diverges_gives_no_model(plain, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "LEARNING_RATE", np.inf)
    with pytest.raises(DinsioError, match="never finite"):
        built(tmp_path / "out", plain, steps=2)
    assert not (tmp_path / "out" / "model.onnx").exists()


def test_labelled_and_unlabelled_logs_mix_and_labels_judge(plain, labelled, tmp_path):
    assert b"Never moves" in built(tmp_path / "out", [*plain[:2], labelled[2]])["report.txt"]
    record = Checkpoint.load(tmp_path / "out").info.training
    assert (len(record["logs"]), record["validation_logs"]) == (3, ["2.csv"])
    assert record["labelled_flight_s"] == pytest.approx(record["flight_s"] / 3, abs=1)


def test_a_validation_log_is_never_learned_from_however_it_is_spelled(plain, tmp_path):
    built(tmp_path / "out", plain, validation_logs=[tmp_path / "plain" / ".." / "plain" / "1.csv"])
    record = Checkpoint.load(tmp_path / "out").info.training
    assert (record["logs"], record["validation_logs"]) == (["0.csv", "2.csv"], ["1.csv"])


def test_a_part_cut_from_a_long_flight_is_judged_with_its_takeoff(plain, tmp_path, monkeypatch):
    monkeypatch.setattr("dinsio.training.stretches.MAX_STRETCH_S", 3.5)
    replays, assess = [], model_building.assess
    monkeypatch.setattr(model_building, "assess", lambda odometry, logs: replays.extend(logs) or assess(odometry, logs))
    built(tmp_path / "out", plain[:1], steps=1)
    (times,), (replay,) = FLIGHTS[0].timelines, replays
    assert replay.imu[0, 0] < times.spin_up_s - 1 and times.path_start_s + 5 < replay.imu[-1, 0] < times.touchdown_s


def test_calibration_leaves_the_backbone_frozen(tmp_path):
    built(tmp_path / "base", [save(FLIGHTS[0], tmp_path / "plain.csv")], steps=1)
    logs = [save(simulate(PLAN, Airframe(drag_per_s=0.6), rate_hz=100), tmp_path / "mocap.csv", labelled=True)]
    report = built(tmp_path / "out", logs, steps=25, base=tmp_path / "base")["report.txt"]
    assert b"Before" in report and b"did not help" not in report
    base, calibrated = (Checkpoint.load(tmp_path / name) for name in ("base", "out"))
    stored, merged = calibrated.network.state_dict(), calibrated.merged_weights()
    for name, frozen in base.network.named_parameters():
        assert torch.equal(stored[name.replace(".weight", ".parametrizations.weight.original")], frozen)
        assert torch.equal(merged[name], frozen) == name.endswith("bias")


def test_calibration_never_hands_back_a_worse_model(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "LEARNING_RATE", 3.0)
    assert b"did not help" in built(tmp_path / "out", labelled[:1], steps=2, base="crazyflie")["report.txt"]
    kept, base = Checkpoint.load(tmp_path / "out"), Checkpoint.load(model_path("crazyflie"))
    assert kept.info == base.info
    assert all(map(torch.equal, kept.network.parameters(), base.network.parameters()))


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize(
    ("drag_per_s", "mounting_deg", "rate_hz"),
    [(0.25, (0, -90, 0), 50), (0.6, (180, 0, 45), 1000), (0.4, (25, 10, 0), 330)],
)
def test_drag_and_mounting_are_found_at_any_rate(drag_per_s, mounting_deg, rate_hz, has_labels):
    flight = simulate(replace(PLAN, duration_s=30), Airframe(drag_per_s, mounting_deg=mounting_deg), rate_hz=rate_hz)
    info, correlation = describe_airframe(stretches(flight, has_labels), "mine")
    thrust_axis = Rotation.from_euler("xyz", mounting_deg, degrees=True).inv().apply([0, 0, 1])
    assert info.mounting[2] == pytest.approx(thrust_axis, abs=0.03)
    assert info.drag_per_s == pytest.approx(drag_per_s, rel=0.15) and correlation > 0.8


def test_drag_is_found_when_the_accelerometer_is_turned_by_a_late_attitude():
    flight = simulate(replace(PLAN, duration_s=30, speed_mps=1.5), Airframe(0.4), rate_hz=100)
    flight.imu[:, 1:4] += 0.02 * np.cross(flight.imu[:, 4:], flight.imu[:, 1:4])
    assert describe_airframe(stretches(flight), "mine")[0].drag_per_s == pytest.approx(0.4, rel=0.05)


def test_the_growth_of_drag_is_found_and_a_crash_is_left_out_of_the_offset():
    law, plan = [0.35, 0.05, 0.0, 0.12], Plan("wander", 120, speed_mps=1.5, radius_m=1.5, height_m=3)
    flight = simulate(plan, rate_hz=100)
    velocity = Rotation.from_quat(flight.truth.quaternion).inv().apply(flight.truth.velocity)
    flight.imu[:, 1:3] += 0.39 * velocity[:, :2] + drag_mps2(law, flight.imu[:, 3:4] / 9.81, velocity)
    assert describe_airframe(stretches(flight), "mine")[0].drag_law == pytest.approx(law, abs=0.04)

    (stretch,) = stretches(flight)
    (airborne,) = flights_in(stretch)
    stretch.imu[airborne][-200:, 0] += 3
    assert offset_mps2(stretch, airborne, law) == pytest.approx(Airframe().offset_mps2[:2], abs=0.01)


def test_a_scrape_along_a_wall_does_not_add_to_the_drag():
    (stretch,) = stretches(simulate(replace(PLAN, duration_s=20, speed_mps=1.0), rate_hz=100))
    scrape = np.nanargmax(np.linalg.norm(stretch.velocity[:, :2], axis=1)) + np.arange(-10, 10)
    stretch.imu[scrape, :2] -= 2 * stretch.velocity[scrape, :2]
    assert describe_airframe([stretch], "mine")[0].drag_per_s == pytest.approx(0.39, rel=0.05)


def test_neither_a_biased_velocity_nor_a_jump_in_position_reaches_the_labels():
    truth = FLIGHTS[0].truth
    biased = replace(FLIGHTS[0], truth=replace(truth, velocity=truth.velocity + np.array([0, 0.03, 0.05])))
    biased = replace(biased, truth=replace(biased.truth, position=truth.position + (truth.t[:, None] > 12)))
    assert np.nanmax(np.abs(stretches(biased)[0].velocity - stretches(FLIGHTS[0])[0].velocity)) < 0.005


def test_a_labelled_hover_neither_sets_the_drag_nor_judges():
    mixed = stretches(simulate(Plan("hover"), rate_hz=100), name="hover") + stretches(FLIGHTS[0], labelled=False)
    assert describe_airframe(mixed, "mine")[0].drag_per_s == pytest.approx(0.39, rel=0.15)
    assert "flight" in {stretch.name for stretch in split(mixed)[1]}


def test_trim_start_gives_a_one_way_flight_its_offset_without_labels():
    flight = simulate(Plan("cruise", speed_mps=1.0), rate_hz=100)
    log = Log("one way", flight.imu[flight.imu[:, 0] >= flight.timelines[0].liftoff_s])
    (stretch,) = stretches_of(log, begins_at_liftoff=True)
    assert offset_mps2(stretch, flights_in(stretch)[0], [0.39, 0, 0, 0]) == pytest.approx(
        Airframe().offset_mps2[:2], abs=0.02
    )


@pytest.mark.parametrize("base", ["crazyflie", model_path("crazyflie")], ids=["name", "path"])
def test_a_bundled_base_lends_no_offsets_or_growth_of_drag_to_another_vehicle(base, labelled, tmp_path, monkeypatch):
    monkeypatch.setattr("dinsio.training.known_offsets.SAME_OFFSET_MPS", 10.0)
    monkeypatch.setattr(model_building.Assessment, "improves_on", lambda *_: True)
    built(tmp_path / "out", labelled[:1], steps=1, base=base)
    info = Checkpoint.load(tmp_path / "out").info
    assert info.known_offsets_mps == [] and abs(info.drag_law[1]) < 0.01  # the simulator's drag does not grow


def test_what_is_held_out_is_not_scored_in_training():
    (stretch,) = stretches(FLIGHTS[0])
    training, validation = split([replace(stretch, name=str(number)) for number in range(12)])
    assert (len(training), len(validation)) == (10, 2)
    assert not {each.name for each in training} & {each.name for each in validation}

    stretch.velocity[len(stretch.t) // 3 :] = np.nan  # mocap lost it early
    (training,), (validation,) = split([stretch])
    assert np.array_equal(training.scored, ~validation.scored)
    assert np.isfinite(validation.velocity[validation.scored]).all() and validation.scored.sum() > 50


def test_what_cannot_be_learned_from_is_refused_before_training(plain, labelled, tmp_path):
    def log(name, plan, **airframe):
        return save(simulate(plan, Airframe(**airframe), rate_hz=100), tmp_path / f"{name}.csv")

    refusals = {
        "training needs 15": Job([log("hop", Plan(duration_s=1))]),
        "no rotor drag": Job([log("hover", Plan("hover", 30))]),
        "train one model for each": Job([*plain[:2], log("turned", PLAN, mounting_deg=(0, 60, 0))]),
        "tilted.csv has its IMU": Job(plain, [log("tilted", PLAN, mounting_deg=(0, 60, 0))]),
        "calibration needs labels": Job(plain[:1], base="crazyflie"),
        "no labelled flight": Job(labelled[:1], plain[1:2], base="crazyflie"),
    }
    for message, job in refusals.items():
        with pytest.raises(DinsioError, match=message):
            build_model(replace(job, steps=1), tmp_path / "out")


def test_nothing_is_overwritten(plain, tmp_path):
    before = files(tmp_path / "plain")
    for out, message in (tmp_path / "plain", "not empty"), (plain[0], "is a file"):
        with pytest.raises(DinsioError, match=message):
            build_model(Job(plain), out)
    assert files(tmp_path / "plain") == before
