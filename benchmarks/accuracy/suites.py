"""The three public suites: their flights, how they are scored, and what to compare with."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from ...firmware_bridge.fetch import DATASETS, flights
from ...firmware_bridge.logs import Log, read_log
from ...onboard import DinsioError, Trajectory

Paths = tuple[Path, ...]
Figures = tuple[float | None, float | None, float | None]  # velocity RMSE in m/s, ATE and 5 s RPE in m

EUROC = {
    "train": ("MH_01_easy", "MH_03_medium", "MH_05_difficult", "V1_02_medium", "V2_01_easy", "V2_03_difficult"),
    "val": (),
    "test": ("MH_04_difficult", "V1_01_easy", "V1_03_difficult", "V2_02_medium"),
}


@dataclass(frozen=True)
class Published:
    method: str
    figures: Figures
    protocol: str  # how it differs from ours


@dataclass(frozen=True)
class Suite:
    name: str
    bundled: str | None  # the model for its vehicle
    must: Figures
    goal: Figures
    published: tuple[Published, ...] = ()
    trim: str = "auto"
    align: str = "se3"
    room_m: float | None = 2.0
    outage_must_m: float | None = None
    outage_goal_m: float | None = None
    train: Paths = ()
    val: Paths = ()
    test: Paths = ()


_GINIO = "GINIO's figure: true attitude, 17 test flights, 74 training flights"
_AIRIO = "True start, no alignment, five test flights"
SUITES = {
    "nanobench": Suite(
        "nanobench",
        "crazyflie",
        must=(0.135, 0.38, None),
        goal=(0.115, 0.29, None),
        published=(
            Published("GINIO-RD", (None, 0.581, None), _GINIO),
            Published("Best velocity in GINIO's notes", (0.230, None, None), _GINIO),
            Published("ResNet1D", (None, 0.645, None), _GINIO),
            Published("EqNIO", (None, 0.828, None), _GINIO + "; 0.970 when scored like the others"),
            Published("AirIO", (None, 1.205, None), _GINIO + "; checkpoint chosen on the test flights"),
        ),
        outage_must_m=0.40,
        outage_goal_m=0.25,
    ),
    "idsia": Suite("idsia", "crazyflie-brushless", must=(0.25, 0.70, None), goal=(0.15, 0.36, None), trim="start"),
    "euroc": Suite(
        "euroc",
        None,
        must=(None, 2.9, 1.19),
        goal=(None, 1.45, 0.60),
        published=(
            Published("I-Init + EKF", (0.343, 2.907, None), "No truth, start aligned as here; five test flights"),
            Published("AirIO + EKF", (None, 3.177, 1.192), _AIRIO + "; bidirectional, true attitude by default"),
            Published("RoNIN", (None, 6.750, 2.516), _AIRIO + "; true attitude; trained by AirIO's authors"),
            Published("TLIO", (None, 6.969, 3.052), _AIRIO + "; true attitude; trained by AirIO's authors"),
        ),
        align="origin-yaw",
        room_m=None,  # the machine hall is no small room
    ),
}


def find_suite(name: str, data: Path) -> Suite:
    if name in DATASETS:
        splits = {split: tuple(flight.path(data) for flight in flights(name, split)) for split in EUROC}
        remedy = f"run `dinsio fetch {name}`"
    else:
        splits = {split: tuple(data / name / split / each for each in names) for split, names in EUROC.items()}
        remedy = "`dinsio fetch` does not offer EuRoC, so download it as docs/datasets.md says"
    for path in (path for paths in splits.values() for path in paths):
        if not path.exists():
            raise DinsioError(f"{path} is missing: {remedy}, or name the data folder with --data or DINSIO_DATA")
    return replace(SUITES[name], **{split: tuple(sorted(paths)) for split, paths in splits.items()})


def flight_name(path: Path) -> str:
    return path.name.partition(".")[0]


def usable_s(path: Path) -> float:
    return next((flight.usable_s for flight in flights("nanobench") if flight.name == flight_name(path)), math.inf)


def read_flight(path: Path) -> Log:
    """The whole file, unless its telemetry is known to die."""
    log = read_log(path)
    end_s = log.imu[0, 0] + usable_s(path)
    if end_s == math.inf or log.reference is None:
        return log
    reference = Trajectory.from_rows(log.reference.rows()[log.reference.t <= end_s])
    return replace(log, imu=log.imu[log.imu[:, 0] <= end_s], reference=reference)
