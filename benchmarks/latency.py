"""Time `Odometry.step` in flight, back to back and paced at 200 Hz, in turns with its rivals so that noise cancels."""

from __future__ import annotations

import gc
import math
import platform
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..firmware_bridge.simulator import Plan, simulate
from ..onboard import DinsioError, Odometry
from ..onboard.units import Array

RATE_HZ = 200
PERIOD_US = 1e6 / RATE_HZ
TURNS_PER_SECOND = 5  # back-to-back turns, for each second of paced timing
STEPS_PER_TURN, RIVAL_CALLS_PER_TURN = 200, 15
PACED_CALLS_PER_TURN = 100
PLAIN_TCN, AIRIO = "plain_tcn", "airio"

Update = Callable[[], object]


@dataclass(frozen=True)
class Latency:
    """Every time is in µs."""

    network_steps: Array  # back to back, the steps that called the network
    paced_steps: Array  # every step
    paced_network_steps: Array
    paced_finish: Array  # from when a sample was due to its estimate, so with the scheduler's delay
    rivals: dict[str, Array]
    paced_rivals: dict[str, Array]
    rivals_skipped: str | None

    def figures(self) -> dict[str, Any]:
        step_us, paced_step_us = float(np.median(self.network_steps)), float(np.median(self.paced_network_steps))
        p50_us, p99_us, max_us = np.percentile(self.paced_steps, [50, 99, 100]).tolist()
        late = int((self.paced_finish > PERIOD_US).sum())
        return {
            "machine": f"{platform.machine()}, Python {platform.python_version()}",
            "onnxruntime": onnxruntime.__version__,
            "step_us": step_us,
            "paced_step_us": paced_step_us,
            "rivals": _beside(step_us, self.rivals),
            "paced_rivals": _beside(paced_step_us, self.paced_rivals),
            "rivals_skipped": self.rivals_skipped,
            "paced": {"samples": len(self.paced_steps), "p50_us": p50_us, "p99_us": p99_us, "max_us": max_us},
            "late_samples": late,
            "margin": PERIOD_US / p99_us,
            "holds_200_hz": late <= 0.01 * len(self.paced_steps) and p99_us < PERIOD_US,
        }

    def write_histogram(self, path: Path) -> None:
        import plotly.graph_objects as plotly

        series = {"dinsio, every step": self.paced_steps} | self.paced_rivals
        edges_us = np.geomspace(1, max(2 * PERIOD_US, *(times.max() for times in series.values())), 200)
        figure = plotly.Figure(layout={"title": "Time for one update, paced at 200 Hz", "template": "plotly_white"})
        for name, times in series.items():
            counts = np.histogram(times, edges_us)[0]
            figure.add_scatter(x=edges_us[:-1], y=counts, name=name, line_shape="hv", fill="tozeroy", mode="lines")
        figure.add_scatter(x=[PERIOD_US] * 2, y=[0, len(self.paced_steps) / 10], name="the 5 ms period", mode="lines")
        figure.update_xaxes(type="log", title="µs").update_yaxes(title="updates").write_html(path)


def measure(odometry: Odometry, seconds: float) -> Latency:
    """`seconds` is how long our step is paced. With the rivals, the whole takes a little over twice that."""
    rivals, skipped = load_rivals()
    turns, paced_turns = math.ceil(seconds * TURNS_PER_SECOND), math.ceil(seconds * RATE_HZ / PACED_CALLS_PER_TURN)
    samples = _in_flight(odometry, turns * STEPS_PER_TURN + paced_turns * PACED_CALLS_PER_TURN)
    gc.freeze()  # as `dinsio run` does

    def step() -> tuple[float, bool]:
        (t, accel, gyro), calls = next(samples), odometry.network_calls
        start_s = time.perf_counter()
        odometry.step(t, accel, gyro)
        return 1e6 * (time.perf_counter() - start_s), odometry.network_calls > calls

    steps, rival_us = [], {name: [] for name in rivals}
    for _ in range(turns):
        steps += [step() for _ in range(STEPS_PER_TURN)]
        for name, update in rivals.items():
            rival_us[name] += [time_us(update) for _ in range(RIVAL_CALLS_PER_TURN)]

    paced, paced_tcn_us = [], []
    for _ in range(paced_turns):
        paced += [(*step(), 1e6 * (time.perf_counter() - due_s)) for due_s in _ticks()]
        if rivals:
            paced_tcn_us += [time_us(rivals[PLAIN_TCN]) for _ in _ticks()]

    steps, paced = np.array(steps), np.array(paced)
    return Latency(
        network_steps=steps[steps[:, 1] > 0, 0],
        paced_steps=paced[:, 0],
        paced_network_steps=paced[paced[:, 1] > 0, 0],
        paced_finish=paced[:, 2],
        rivals={name: np.array(times) for name, times in rival_us.items()},
        paced_rivals={PLAIN_TCN: np.array(paced_tcn_us)} if rivals else {},
        rivals_skipped=skipped,
    )


def load_rivals() -> tuple[dict[str, Update], str | None]:
    """One update of each rival network, or none and the reason."""
    try:
        from .rival_networks import airio, one_update, plain_tcn
    except DinsioError as error:
        return {}, str(error)
    return {PLAIN_TCN: one_update(plain_tcn()), AIRIO: one_update(airio())}, None


def time_us(update: Update) -> float:
    start_s = time.perf_counter()
    update()
    return 1e6 * (time.perf_counter() - start_s)


def _in_flight(odometry: Odometry, count: int) -> Iterator[tuple[float, Array, Array]]:
    """Take off, then give the samples that follow. A step at rest would be an easier one."""
    flight = simulate(Plan("wander", duration_s=count / RATE_HZ + 1), rate_hz=RATE_HZ)
    airborne = round(flight.timelines[0].path_start_s * RATE_HZ)
    odometry.step_many(flight.imu[:airborne])
    return ((float(row[0]), row[1:4], row[4:7]) for row in flight.imu[airborne:])


def _ticks() -> Iterator[float]:
    start_s = time.perf_counter()
    for tick in range(1, PACED_CALLS_PER_TURN + 1):
        due_s = start_s + tick / RATE_HZ
        time.sleep(max(due_s - time.perf_counter(), 0))
        yield due_s


def _beside(step_us: float, rivals: dict[str, Array]) -> dict[str, dict[str, float]]:
    medians_us = {name: float(np.median(times)) for name, times in rivals.items()}
    return {name: {"median_us": median_us, "ratio": median_us / step_us} for name, median_us in medians_us.items()}
