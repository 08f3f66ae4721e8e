"""Time `dinsio score` against `evo_ape` plus `evo_rpe`, as whole commands on the same two TUM files."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ..firmware_bridge.simulator import Plan, simulate
from ..onboard import DinsioError

RATE_HZ = 200
DELTA_S = 5
WARM_UP_S = 1.0


@dataclass(frozen=True)
class Race:
    poses: int
    dinsio_s: float
    evo_ape_s: float
    evo_rpe_s: float
    difference_m: float  # the larger of ATE's and RPE's. evo prints six decimals.

    @property
    def speedup(self) -> float:
        return (self.evo_ape_s + self.evo_rpe_s) / self.dinsio_s


def race(duration_s: float) -> Race:
    with TemporaryDirectory() as folder:
        _race(WARM_UP_S, Path(folder))  # so that neither side pays for cold caches
        return _race(duration_s, Path(folder))


def _race(duration_s: float, folder: Path) -> Race:
    truth = simulate(Plan("wander", duration_s, turn_deg=90), rate_hz=RATE_HZ).truth.rows()[:, :8]
    np.savetxt(folder / "reference.tum", truth, fmt="%.9f")
    truth[:, 1:4] += np.cumsum(np.random.default_rng(0).normal(0, 0.002, (len(truth), 3)), axis=0)
    np.savetxt(folder / "estimate.tum", truth, fmt="%.9f")

    dinsio_s, ours = _timed(folder, f"dinsio score estimate.tum reference.tum --delta {DELTA_S} --json")
    ape_s, ape = _timed(folder, "evo_ape tum reference.tum estimate.tum --align")
    rpe_s, rpe = _timed(folder, f"evo_rpe tum reference.tum estimate.tum --delta {DELTA_S * RATE_HZ} --all_pairs")
    difference_m = max(
        abs(json.loads(ours)[key] - float(re.findall(r"rmse\s+(\S+)", text)[0]))
        for key, text in (("ate_rmse_m", ape), ("rpe_rmse_m", rpe))
    )
    return Race(len(truth), dinsio_s, ape_s, rpe_s, difference_m)


def _timed(folder: Path, command: str) -> tuple[float, str]:
    name, *arguments = command.split()
    if (program := shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)) is None:
        raise DinsioError(f'this benchmark needs {name}: in the dinsio checkout, pip install ".[dev]"')
    environment = os.environ | {"HOME": str(folder)}  # evo writes its settings there
    start_s = time.perf_counter()
    result = subprocess.run([program, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode:
        raise DinsioError(f"{name} failed with status {result.returncode}: {(result.stderr or result.stdout)[-300:]}")
    return time.perf_counter() - start_s, result.stdout
