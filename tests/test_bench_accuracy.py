import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import orjson
import pytest
from dinsio.benchmarks.accuracy import labels
from dinsio.benchmarks.accuracy.baselines import tuning
from dinsio.benchmarks.accuracy.baselines.strapdown import strapdown
from dinsio.benchmarks.accuracy.cache import Cache, Training, with_all_labels
from dinsio.benchmarks.accuracy.outage import outage_errors
from dinsio.benchmarks.accuracy.report import Options, suite_tables
from dinsio.benchmarks.accuracy.suites import SUITES, find_suite, read_flight
from dinsio.benchmarks.accuracy.tables import Range, Several, Spread, Table, at_most
from dinsio.benchmarks.metrics import score
from dinsio.firmware_bridge.fetch import flights
from dinsio.firmware_bridge.logs import Log
from dinsio.firmware_bridge.simulator import Airframe, Plan, simulate
from dinsio.onboard import DinsioError, Odometry, Trajectory
from dinsio.onboard.kernel.observer import FEATURES
from dinsio.onboard.trajectory import TRAJECTORY_COLUMNS
from dinsio.onboard.units import IMU_COLUMNS


def quiet(*_):
    pass


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(1) as one_thread:
        yield one_thread


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Three simulated flights."""
    paths = [tmp_path_factory.mktemp(f"flight{seed}") for seed in range(3)]
    for seed, path in enumerate(paths):
        flight = simulate(
            Plan("wander", duration_s=14, rest_s=1), Airframe(offset_mps2=(0.13, -0.1, 0)), rate_hz=100, seed=seed
        )
        for name, columns, rows in (
            ("imu", IMU_COLUMNS, flight.imu),
            ("reference", TRAJECTORY_COLUMNS, flight.truth.rows()),
        ):
            np.savetxt(path / f"{name}.csv", rows, delimiter=",", header=",".join(columns), comments="")
    return replace(SUITES["nanobench"], name="simulated", train=(paths[0],), val=(paths[1],), test=(paths[2],))


@pytest.fixture(scope="module")
def manifest_suites(tmp_path_factory):
    """The real splits, with no files behind them."""
    data = tmp_path_factory.mktemp("data")

    def paths(name, split):
        return tuple(flight.path(data) for flight in flights(name, split))

    return [
        replace(SUITES[name], train=paths(name, "train"), val=paths(name, "val"), test=paths(name, "test"))
        for name in ("nanobench", "idsia")
    ]


def rows_of(table):
    return {row[0]: row[1:] for row in table.rows}


def test_a_table_prints_as_markdown_with_its_verdicts():
    rows = [
        ["a|b", 0.12345, Spread(1.0, 0.25), Spread(1.0, math.nan)],
        [math.nan, None, Range(0.9, 1.1), Several([1, 2])],
    ]
    assert Table("Title", "wxyz", rows, "Note.").markdown().splitlines()[4:] == [
        "| a\\|b | 0.123 | 1.000 ± 0.250 | 1.000 |",
        "|  |  | 0.90 to 1.10 | 1.00 / 2.00 |",
        "",
        "Note.",
    ]
    assert [at_most(figure, 0.38) for figure in (0.3, 0.4, math.nan)] == ["0.38: met", "0.38: MISSED", "0.38"]


def test_strapdown_finds_its_own_tilt_and_gyro_bias():
    airframe = Airframe(
        offset_mps2=(0, 0, 0), gyro_bias_rps=(0.05, -0.02, 0.01), mounting_deg=(20, -70, 40), noise=0.01
    )
    flight = simulate(Plan(duration_s=8, turn_deg=60), airframe)
    assert score(strapdown(flight.imu), flight.truth, "origin-yaw").ate_rmse_m < 0.5


def test_an_outage_gets_no_fix_after_the_cut_and_one_cut_leaves_no_trace_on_the_next():
    flight, odometry = simulate(Plan("cruise", 20, 1.0), rate_hz=100), Odometry()
    errors = outage_errors(odometry, Log("cruise", flight.imu, flight.truth))
    ours, coasting, holding = errors[0]
    assert holding == pytest.approx([5, 10], abs=0.2)
    assert ours[1] < 2 and coasting[1] != pytest.approx(ours[1], abs=0.01)
    assert np.isnan(errors[-1, :, 1]).all() and np.isfinite(errors[-1, :, 0]).all()  # that horizon ends on the ground

    # If the truth is moved after the first cut, only the truth differs, so the error is that move.
    moved = flight.truth.position + np.outer(flight.truth.t > flight.timelines[0].liftoff_s + 11, [0, 50, 0])
    misled = outage_errors(odometry, Log("moved", flight.imu, Trajectory(flight.truth.t, moved)))
    assert misled[0, 0] == pytest.approx([50, 50], abs=2)
    assert errors[1, 0, 0] < 1  # a filter left deaf, or left at the end of the last outage, would be metres off


def test_a_suite_is_scored_beside_baselines_that_are_trained_once(suite, pool, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(tuning, "ROUNDS", 1)
    options = Options(tmp_path, Cache(tmp_path), steps=5)
    tables = suite_tables(suite, "crazyflie", options, pool, quiet)
    velocity = {name: figures[0] for name, figures in rows_of(tables[0]).items()}
    assert max(velocity["**dinsio**"], velocity["Rotor-drag filter"]) < velocity["Never moves"] < velocity["Strapdown"]
    assert velocity["**dinsio**"] < velocity["dinsio, `--trim off`"] and math.isfinite(velocity["ResNet"])
    assert velocity["Must"].startswith("0.135: ")
    assert len(json.loads(orjson.dumps(tables))) == len(tables) == 7
    assert [path.name.rsplit("-", 1)[0] for path in sorted(tmp_path.iterdir())] == [
        "simulated-drag-filter",
        "simulated-resnet",
    ]
    resnet = replace(with_all_labels(suite, 0, 5), name="simulated-resnet", kind="resnet", base="crazyflie")
    assert options.cache.fill([resnet], None, quiet) == {}  # with no pool, it could not train again


def test_the_drag_network_computes_the_drag_law():
    torch = pytest.importorskip("torch")
    from dinsio.benchmarks.accuracy.baselines.drag_filter import drag_network

    imu = torch.randn(1, 20, FEATURES, generator=torch.manual_seed(0))
    output = drag_network(0.4, 0.2, 0.3)(imu).detach()
    assert output[..., :3].numpy() == pytest.approx(-imu[..., :3].numpy() * [1, 1, 0] / 0.4, abs=1e-5)
    assert output[..., 3:].exp().numpy() == pytest.approx(np.tile([0.2, 0.2, 0.3], (1, 20, 1)))


def test_the_plain_loss_has_no_gravity():
    torch = pytest.importorskip("torch")
    from dinsio.benchmarks.accuracy.baselines.plain_tcn import RATE_HZ, residual_without_gravity

    tilt = torch.linalg.matrix_exp(torch.tensor([[0, -0.3, 0.5], [0.3, 0, -0.2], [-0.5, 0.2, 0]]))
    force = torch.randn(200, 3, generator=torch.manual_seed(0))
    assert residual_without_gravity(force.cumsum(0) / RATE_HZ, tilt.expand(200, 3, 3), force).abs().max() < 1e-4


def test_few_label_rows_share_nested_subsets_and_see_no_other_labels(manifest_suites):
    rows = labels.plan(*manifest_suites, "test", None)
    first = {name: row.models[0] for name, row in rows.items()}
    assert set(first["lora-5"].flights) < set(first["lora-10"].flights) < set(first["lora-25"].flights)
    assert len({model.flights for model in rows["lora-10"].models}) == 3
    for lora, scratch, base in zip(
        *(rows[name].models for name in ("lora-10", "scratch-10", "no-labels")), strict=True
    ):
        assert (
            lora.flights == scratch.flights and len(lora.flights) == 4 and lora.validation == scratch.validation == ()
        )
        assert lora.base == base and not base.use_labels and scratch.base is None
    assert first["all-labels"] == with_all_labels(manifest_suites[0], 0, None)
    for row in [*rows.values(), *labels.plan(*manifest_suites, "val", None).values()]:
        assert all(set(row.suite.test).isdisjoint(getattr(model, "flights", ())) for model in row.models)


def test_the_label_table_trains_the_chosen_rows_and_reports_a_refusal(suite, pool, tmp_path):
    pytest.importorskip("torch")
    rows = labels.plan(suite, suite, "test", 1)
    rows["uncalibrated"].models.clear()
    del rows["no-labels"].models[1:]
    (empty := tmp_path / "empty.csv").write_text("t,ax,ay,az,gx,gy,gz\n")
    rows["scratch-5"].models[0] = Training("empty", (empty,))
    table, musts = labels.label_tables(
        rows, ["no-labels", "scratch-5"], Options(tmp_path, Cache(tmp_path)), pool, quiet
    )
    assert rows_of(table)["No labels"][2] == 1 and rows_of(table)["All labels"][2] == "0 of 3"
    measured, verdict, _ = rows_of(musts)["No labels (m/s)"]
    assert verdict == ("0.22: met" if measured <= 0.22 else "0.22: MISSED") and "provisional" in musts.note
    assert "empty was refused" in table.note
    with pytest.raises(DinsioError, match="no row 'lora-7'"):
        labels.label_tables(rows, ["lora-7"], Options(tmp_path, Cache(tmp_path)), pool, quiet)


def test_the_cache_key_follows_options_and_source_and_yields_to_a_folder_put_by_hand(suite, tmp_path):
    cache, training = Cache(tmp_path), with_all_labels(suite, 0, None)
    changed = [replace(training, **change) for change in ({}, {"steps": 5}, {"use_labels": False}, {"validation": ()})]
    edited = Cache(tmp_path, cache.sources | {"ours": "edited"})
    assert len({*map(cache.folder, changed), edited.folder(training)}) == 5
    (given := tmp_path / training.name).mkdir()
    (given / "model.onnx").touch()
    assert cache.folder(training) == given and cache.is_finished(training)
    (given / "resume.safetensors").touch()
    assert not cache.is_finished(training)


def test_a_flight_ends_where_its_telemetry_dies(data):
    (path,) = (path for path in find_suite("nanobench", data).train if "B2_circle_medium_rep1" in path.name)
    log = read_flight(path)
    assert np.ptp(log.imu[:, 0]) == pytest.approx(25, abs=0.02) == np.ptp(log.reference.t)


def test_missing_data_says_how_to_get_it(dinsio, tmp_path):
    result = dinsio("bench", "accuracy", "idsia", "--data", tmp_path, ok=False)
    assert "dinsio fetch idsia" in result.stderr and result.stderr.count("\n") == 1
