"""The column layouts that are recognised in a text file, and the reader for all of them."""

import re
from collections.abc import Generator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...onboard import Batch, DinsioError, Source, Trajectory
from ...onboard.units import Array
from .conventions import ACCEL_UNITS, CRAZYFLIE, GYRO_UNITS, SI, TIME_UNITS, Conventions, LogOptions
from .table import Table, name_and_unit

TIME_NAMES = ("t", "time", "timestamp", "timetick", "stamp", "time_s", "t_s")
MAX_POSE_STEP_S = 1.5  # unless the file states its unit
LENGTH_UNITS = {"m": 1.0, "meters": 1.0, "metres": 1.0, "cm": 0.01, "mm": 0.001}
SPELLINGS = {"°/s": "deg/s", "dps": "deg/s", "µs": "us", "μs": "us", "sec": "s", "m/s²": "m/s2", "m/s^2": "m/s2"}


@dataclass(frozen=True)
class PoseLayout:
    """Column names, in which {} stands for x, y, z and, in a quaternion, w."""

    position: str
    quaternion: str | None = None
    velocity: str | None = None
    zero_is_missing: bool = False  # a Crazyflie logs zeros for as long as it has no fix


@dataclass(frozen=True)
class ImuLayout:
    accel: str
    gyro: str
    conventions: Conventions = SI
    vehicle: str | None = None
    marker: str | None = None  # a column that tells this layout from others with the same names


POSE_LAYOUTS = (
    PoseLayout("p{}", "q{}", "v{}"),  # ours, NanoBench, OpenVINS
    PoseLayout("p_rs_r_{}", "q_rs_{}", "v_rs_r_{}"),  # ASL
    PoseLayout("t{}", "q{}"),  # TUM, with its header
    PoseLayout("{}", "q{}", "v{}"),  # IDSIA
    PoseLayout("locsrv.{}", "locsrv.q{}", zero_is_missing=True),  # mocap as a Crazyflie received it
    PoseLayout("stateestimate.{}", "stateestimate.q{}", "stateestimate.v{}", zero_is_missing=True),
    PoseLayout("ot{}", zero_is_missing=True),  # crazyflie-suite's OptiTrack
)
IMU_LAYOUTS = (
    ImuLayout("a{}", "g{}"),  # ours
    ImuLayout("imu_acc_{}", "imu_gyro_{}", Conventions(accel_unit="g"), "crazyflie"),  # NanoBench
    ImuLayout("a{}_body", "w{}", vehicle="crazyflie-brushless"),  # IDSIA
    ImuLayout("a_rs_s_{}", "w_rs_s_{}", Conventions("ns"), "an EuRoC or TUM-VI sensor rig"),  # ASL
    ImuLayout("acc.{}", "gyro.{}", CRAZYFLIE),  # cfclient and cflib
    ImuLayout("acc{}", "gyro{}", CRAZYFLIE, marker="timetick"),  # crazyflie-suite
    *(ImuLayout(accel + joint + "{}", "gyro" + joint + "{}") for accel in ("acc", "accel") for joint in ("", "_")),
)


@dataclass(frozen=True)
class PoseColumns:
    """Where a table keeps its poses."""

    indices: list[int]  # in the table
    slots: list[int]  # in TRAJECTORY_COLUMNS
    scales: list[float]
    zero_is_missing: bool

    def trajectory(self, t: Array, values: Array) -> Trajectory:
        rows = np.full((len(t), 11), np.nan)
        rows[:, 0], rows[:, self.slots] = t, values * self.scales
        return Trajectory.from_rows(rows[rows[:, 1:3].any(axis=1)] if self.zero_is_missing else rows)


def open_text_log(path: Path, options: LogOptions) -> Source:
    table = Table(path)
    columns, layout = _imu_columns(table, options)
    conventions = options.conventions(_stated(table, columns, layout.conventions))
    poses = _pose_columns(table)
    if poses and set(poses.indices) & set(columns):  # x, y, z were the accelerometer
        poses = None

    def batches() -> Generator[Batch, None, None]:
        for rows in table.chunks(columns + (poses.indices if poses else [])):
            imu = conventions.to_si(rows)
            reference = poses.trajectory(imu[:, 0], rows[:, 7:]) if poses else None
            yield Batch(imu, reference if reference and np.isfinite(reference.position).any() else None)

    return Source(str(path), batches(), layout.vehicle)


def trajectory_chunks(path: Path) -> Generator[Trajectory, None, None]:
    """The poses in a TUM file, or in a table with a known layout."""
    table = Table(path)
    time, poses = _time_column(table), _pose_columns(table)
    if poses is None and _is_tum(table):
        time, poses = 0, PoseColumns([*range(1, 8)], [*range(1, 8)], _scales(table, [1, 2, 3]) + [1.0] * 4, False)
    if not table.width:
        return
    if poses is None or time is None:
        has = f". Its columns are {_listing(table)}" if table.names else ""
        raise DinsioError(
            f"{path} holds no trajectory: that is a TUM file (t x y z qx qy qz qw, with unit quaternions) "
            f"or a CSV whose header has t,px,py,pz and, if known, qx,qy,qz,qw and vx,vy,vz{has}"
        )
    # EuRoC's truth names the unit of every column but time.
    usual = "ns" if "p_rs_r_x" in table.names else "ms" if poses.zero_is_missing else "s"
    stated = _unit(table, time, TIME_UNITS)
    is_trusted = stated is not None or table.is_run_file
    for rows in table.chunks([time, *poses.indices]):
        t = rows[:, 0] / TIME_UNITS[stated or usual]
        if not is_trusted and len(t) > 2 and (step_s := np.median(np.diff(t))) > MAX_POSE_STEP_S:
            raise DinsioError(
                f"{path} has poses {step_s:.3g} s apart, so its time is probably not in seconds. "
                "Name the unit in a header, as in t[ms],px,py,pz or t[s],px,py,pz"
            )
        is_trusted = True
        yield poses.trajectory(t, rows[:, 1:])


def _is_tum(table: Table) -> bool:
    """Eight columns that end in a quaternion, or in zeros for none, and no header that leaves its order in doubt."""
    endings = "".join(name[-1:] for name in table.names)
    is_header = _time_column(table) is not None or "xyz" in endings  # and not a title of eight words
    if table.width != 8 or (is_header and endings[1:] != "xyzxyzw"):
        return False
    norms = np.hypot.reduce(next(table.chunks(range(8)), np.zeros((1, 8)))[:, 4:], axis=1)
    return bool(np.mean((np.abs(norms - 1) > 0.1) & (norms > 0)) < 0.5)


def _names(pattern: str, axes: str = "xyz") -> list[str]:
    return [pattern.format(axis) for axis in axes]


def _time_column(table: Table) -> int | None:
    return next((found[0] for name in TIME_NAMES if (found := table.find([name]))), None)


def _known_imu(table: Table) -> tuple[list[int], ImuLayout] | None:
    for layout in IMU_LAYOUTS:
        columns = table.find(_names(layout.accel) + _names(layout.gyro))
        if columns and layout.marker in (None, *table.names):
            return columns, layout
    return None


def _imu_columns(table: Table, options: LogOptions) -> tuple[list[int], ImuLayout]:
    known, time = _known_imu(table), _time_column(table)
    if options.columns:
        columns = [_chosen_column(table, name) for name in options.columns]
        return columns, known[1] if known and known[0] == columns[1:] else IMU_LAYOUTS[0]
    if known and time is not None:
        return [time, *known[0]], known[1]
    if not table.width and not known:
        raise DinsioError(f"{table.path} has no rows of numbers, and is no other log format that dinsio reads")
    has = (
        f"its columns are {_listing(table)}"
        if table.names
        else f"it has {table.width} columns and no header with as many names"
    )
    for layout in IMU_LAYOUTS:
        for present, absent, sensor in (
            (layout.accel, layout.gyro, "gyro"),
            (layout.gyro, layout.accel, "accelerometer"),
        ):
            if not known and table.find(_names(present)):
                raise DinsioError(
                    f"{table.path} has no {sensor} ({', '.join(_names(absent))}), and odometry needs one: {has}. "
                    "Record both sensors at 50 Hz or more, or name the columns with --columns"
                )
    raise DinsioError(
        f"{table.path} is not a known IMU log: {has}. "
        "Give time, accelerometer and gyro by name or number with --columns T,AX,AY,AZ,GX,GY,GZ"
    )


def _chosen_column(table: Table, name: str) -> int:
    if found := table.find([name_and_unit(name)[0]]):
        return found[0]
    if name.isdecimal() and 1 <= int(name) <= max(table.width, len(table.names)):
        return int(name) - 1
    raise DinsioError(f"{table.path} has no column {name!r}, only {_listing(table) or f'1 to {table.width}'}")


def _listing(table: Table) -> str:
    text = ", ".join(table.names)
    return repr(text[:200] + "..." * (len(text) > 200))[1:-1]  # repr disarms terminal escapes


def _pose_columns(table: Table) -> PoseColumns | None:
    for layout in POSE_LAYOUTS:
        if position := table.find(_names(layout.position)):
            quaternion = (layout.quaternion and _quaternion_columns(table, layout.quaternion)) or []
            velocity = (layout.velocity and table.find(_names(layout.velocity))) or []
            indices = position + quaternion + velocity
            slots = [1, 2, 3, *range(4, 4 + len(quaternion)), *range(8, 8 + len(velocity))]
            scales = _scales(table, position) + [1.0] * len(quaternion) + _scales(table, velocity)
            return PoseColumns(indices, slots, scales, layout.zero_is_missing)
    return None


def _scales(table: Table, columns: list[int]) -> list[float]:
    """To metres, or to metres a second."""
    scales = []
    for column in columns:
        stated = table.units[column] if table.units else ""
        if (length := re.sub(r"/s(ec)?$| ?s\^?-1$", "", stated) or "m") not in LENGTH_UNITS:
            raise DinsioError(f"{table.path} has {table.names[column]!r} in {stated!r}: convert it to m, cm or mm")
        scales.append(LENGTH_UNITS[length])
    return scales


def _quaternion_columns(table: Table, pattern: str) -> list[int] | None:
    return table.find(_names(pattern, "xyzw")) or table.find(_names("q_{}", "xyzw"))


def _unit(table: Table, column: int, known: dict[str, float]) -> str | None:
    """The unit in the column's heading, as in "gx [deg/s]"."""
    stated = table.units[column] if column < len(table.units) else ""
    stated = SPELLINGS.get(stated, stated)
    return stated if stated in known else None


def _stated(table: Table, columns: list[int], usual: Conventions) -> Conventions:
    return replace(
        usual,
        time_unit=_unit(table, columns[0], TIME_UNITS) or usual.time_unit,
        accel_unit=_unit(table, columns[1], ACCEL_UNITS) or usual.accel_unit,
        gyro_unit=_unit(table, columns[4], GYRO_UNITS) or usual.gyro_unit,
    )
