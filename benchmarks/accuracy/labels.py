"""`bench accuracy labels`: what labels are worth, from none to all, and on a new airframe."""

import json
import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, replace
from functools import partial

import numpy as np

from ...onboard import DinsioError, Odometry, Trajectory
from ...onboard.bundled import model_path
from ...onboard.errors import needs_extra
from .. import cruise
from ..trust import simulated_airframe
from .cache import Cache, OnProgress, Training, digest, result_file, training_time_s, with_all_labels, write_json
from .checks import range_of
from .measurement import airframe, errors, mean, reference_of
from .report import Options
from .suites import Paths, Suite, read_flight
from .tables import Cell, Range, Spread, Table, at_most, within
from .workers import in_parallel

SEEDS = 3  # for the rows that a must rests on
PERCENTS, JUDGED_PERCENT = (5, 10, 25), 10
NEW_AIRFRAME_FLIGHTS = 2
SCORING_SOURCES = ("onboard/**/*.py", "benchmarks/cruise.py", "benchmarks/metrics.py", "firmware_bridge/simulator.py")


@dataclass(frozen=True)
class Row:
    title: str
    suite: Suite  # its test flights are the ones scored
    models: list[Training | str]  # one for each seed
    labelled_flights: int = 0


@dataclass(frozen=True)
class Result:
    velocity_mps: float
    ate_m: float
    cruise: list[float]  # every response, on real flights and in the simulator
    flight_s: float  # that it learned from


def plan(nanobench: Suite, idsia: Suite, split: str, steps: int | None) -> dict[str, Row]:
    """The rows, by the names that `--row` takes."""
    bundled = nanobench.bundled
    assert bundled is not None
    if split == "val":
        picked = {path for seed in range(SEEDS) for path in _subset(idsia, NEW_AIRFRAME_FLIGHTS, seed)}
        nanobench = replace(nanobench, test=nanobench.val)
        idsia = replace(idsia, test=tuple(path for path in idsia.train if path not in picked))
    all_labels = [with_all_labels(nanobench, seed, steps) for seed in range(SEEDS)]
    no_labels = [replace(each, name=f"nanobench-no-labels-seed{each.seed}", use_labels=False) for each in all_labels]
    plain = replace(no_labels[0], name="nanobench-plain-tcn", kind="plain_tcn", base=bundled)
    rows = {
        "plain-tcn": Row("Plain TCN, loss as it circulates", nanobench, [plain]),
        "no-labels": Row("No labels", nanobench, [*no_labels]),
    }

    def add(name: str, title: str, suite: Suite, count: int, bases: Sequence[Training | str | None]) -> None:
        like = partial(Training, trim=suite.trim, steps=steps)
        models = [
            like(f"{suite.name}-{name}-seed{seed}", _subset(suite, count, seed), base=base, seed=seed)
            for seed, base in enumerate(bases)
        ]
        rows[name] = Row(title, suite, [*models], count)

    for percent in PERCENTS:
        count, seeds = max(1, round(len(nanobench.train) * percent / 100)), SEEDS if percent == JUDGED_PERCENT else 1
        add(f"lora-{percent}", f"No labels, then LoRA on {percent}%", nanobench, count, no_labels[:seeds])
        add(f"scratch-{percent}", f"From scratch on {percent}%", nanobench, count, [None] * seeds)
    rows["all-labels"] = Row("All labels", nanobench, [*all_labels], len(nanobench.train))
    rows["uncalibrated"] = Row("`crazyflie`, uncalibrated", idsia, [bundled])
    add("calibrated", "`crazyflie`, calibrated", idsia, NEW_AIRFRAME_FLIGHTS, [bundled] * SEEDS)
    add("scratch-2", "From scratch on the same flights", idsia, NEW_AIRFRAME_FLIGHTS, [None] * SEEDS)
    return rows


def label_tables(
    rows: dict[str, Row], wanted: Collection[str], options: Options, pool: Executor, on_progress: OnProgress
) -> list[Table]:
    """Train the `wanted` rows, or all. Whatever the cache then holds is scored."""
    if unknown := set(wanted) - set(rows):
        raise DinsioError(f"there is no row {min(unknown)!r}: choose from {', '.join(rows)}")
    cache, refusals = options.cache, {}
    if options.may_train:
        trainings = [each for name in wanted or rows for each in rows[name].models if isinstance(each, Training)]
        refusals = cache.fill(trainings, pool, on_progress)
    finished = [(row.suite, model) for row in rows.values() for model in row.models if cache.is_finished(model)]
    scored = in_parallel(partial(_result, cache), finished, pool, "Scoring models", on_progress)
    results = {model: result for (_, model), result in zip(finished, scored, strict=True)}

    notes = [f"{training.name} was refused: {reason}." for training, reason in refusals.items()]
    if given := [each.name for each in results if isinstance(each, Training) and cache.is_given(each)]:
        notes.append(f"Put in the cache by hand: {', '.join(given)}.")
    columns = (
        *("Training", "Scored on", "Labelled flights", "Seeds", "Velocity RMSE (m/s)", "ATE (m)", "Cruise check"),
        *("Training (s)", "CPU (s)", "Flight (s)"),
    )
    lines = [_line(row, options, results) for row in rows.values()]
    title = "What labels are worth" + (f", a trial of {options.steps} steps" if options.steps else "")
    note = "Mean ± standard deviation over seeds, of means over flights. ATE is aligned by `se3`."
    return [Table(title, columns, lines, " ".join([note, *notes])), _musts(rows, cache, results)]


def _subset(suite: Suite, count: int, seed: int) -> Paths:
    """For one seed, each subset holds the smaller ones."""
    return tuple(
        sorted(suite.train[index] for index in np.random.default_rng(seed).permutation(len(suite.train))[:count])
    )


def _result(cache: Cache, entry: tuple[Suite, Training | str]) -> Result:
    """Cached until the model, the flights or the estimator change."""
    suite, model = entry
    weights = cache.folder(model) / result_file(model.kind) if isinstance(model, Training) else model_path(model)
    parts = weights.read_bytes(), repr([path.name for path in suite.test]).encode()
    file = cache.root / "scores" / f"{digest(parts, SCORING_SOURCES)}.json"
    if not file.is_file():
        file.parent.mkdir(parents=True, exist_ok=True)
        write_json(file, asdict(_score(cache, suite, model)))
    return Result(**json.loads(file.read_text()))


def _score(cache: Cache, suite: Suite, model: Training | str) -> Result:
    info, (build, flight_s) = airframe(suite, cache.model(model)), _estimator(cache, model)
    flights, responses = [], []
    for log in map(read_flight, suite.test):
        reference = reference_of(log)
        flights.append(errors(Trajectory.from_rows(build(suite.trim).step_many(log.imu)), reference))
        responses.append(cruise.flight_responses(partial(build, suite.trim), log.imu, reference, info.drag_per_s))
    simulated = cruise.simulated_responses(partial(build, "auto"), simulated_airframe(info))
    velocity_mps, ate_m, _ = mean(flights).tolist()
    return Result(velocity_mps, ate_m, np.ravel([mean(responses), simulated]).tolist(), flight_s)


def _estimator(cache: Cache, model: Training | str) -> tuple[Callable[[str], cruise.Estimator], float]:
    """A fresh estimator for a given trim, and the flight time that it learned from."""
    if isinstance(model, str) or model.kind == "ours":
        odometry = Odometry(cache.model(model))
        return lambda trim: odometry.reset(trim=trim), odometry.model.info.training.get("flight_s", math.nan)
    with needs_extra("train", "The plain TCN"):
        from .baselines.plain_tcn import PlainOdometry
    assert model.base is not None
    plain = PlainOdometry(cache.folder(model), Odometry(cache.model(model.base), model.trim))
    return lambda _: plain, math.nan


Results = dict[Training | str, Result]


def _line(row: Row, options: Options, results: Results) -> list[Cell]:
    done = [results[model] for model in row.models if model in results]
    seeds = len(done) if len(done) == len(row.models) else f"{len(done)} of {len(row.models)}"
    times = _times_s(row, options.cache, results)
    return [
        *(row.title, f"{row.suite.name}/{options.split}", row.labelled_flights, seeds),
        _spread([result.velocity_mps for result in done]),
        _spread([result.ate_m for result in done]),
        _cruise(row, results),
        *(round(time_s) if math.isfinite(time_s) else None for time_s in times),
    ]


def _musts(rows: dict[str, Row], cache: Cache, results: Results) -> Table:
    velocity = {
        name: _spread([results[model].velocity_mps for model in row.models if model in results]).mean
        for name, row in rows.items()
    }
    lora, scratch = f"lora-{JUDGED_PERCENT}", f"scratch-{JUDGED_PERCENT}"
    wall_s, _, flight_s = _times_s(rows["all-labels"], cache, results)
    free_wall_s, _, free_flight_s = _times_s(rows["no-labels"], cache, results)
    limits = {
        "No labels (m/s)": (velocity["no-labels"], 0.22, 0.16),
        f"LoRA on {JUDGED_PERCENT}% over all labels": (velocity[lora] / velocity["all-labels"], 1.15, 1.05),
        f"LoRA on {JUDGED_PERCENT}% over scratch on the same": (velocity[lora] / velocity[scratch], 1, None),
        "Calibrated over uncalibrated": (velocity["calibrated"] / velocity["uncalibrated"], 1, None),
        "Calibrated over scratch on the same": (velocity["calibrated"] / velocity["scratch-2"], 1, None),
        "Training time over flight time, all labels": (wall_s / flight_s, 0.5, None),
        "Training time over flight time, no labels": (free_wall_s / free_flight_s, 0.5, None),
    }
    # A ratio of 1 is a tie, as when calibration hands back its base, and a tie beats nothing.
    lines: list[list[Cell]] = [
        [name, figure, at_most(figure + 1e-9, must), at_most(figure, goal)]
        for name, (figure, must, goal) in limits.items()
    ]
    for name in ("no-labels", lora, "calibrated"):
        responses = _cruise(rows[name], results)
        lines.append(
            [f"Cruise check: {rows[name].title}", responses, within(responses, cruise.LOWEST, cruise.HIGHEST), None]
        )
    is_whole = all(model in results for row in rows.values() for model in row.models)
    note = "" if is_whole else "Some models are missing, so these verdicts are provisional."
    return Table("Musts and goals, by velocity RMSE", ("Figure", "Measured", "Must", "Goal"), lines, note)


def _spread(values: list[float]) -> Spread:
    return Spread(float(np.mean(values or math.nan)), float(np.std(values, ddof=1)) if len(values) > 1 else math.nan)


def _cruise(row: Row, results: Results) -> Range:
    """Over every seed, speed and heading."""
    responses = [response for model in row.models if model in results for response in results[model].cruise]
    return range_of(np.array(responses or [math.nan]))


def _times_s(row: Row, cache: Cache, results: Results) -> list[float]:
    """Means of the time on the clock, the CPU time and the flight time."""
    trained = [model for model in row.models if isinstance(model, Training) and model in results]
    times = [[*training_time_s(cache.folder(model)), results[model].flight_s] for model in trained]
    return mean(np.array(times or [[math.nan] * 3])).tolist()
