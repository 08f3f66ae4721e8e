"""How far to trust a new model, from held-out flights and the simulator."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from ..firmware_bridge.logs import Log
from ..firmware_bridge.simulator import Airframe
from ..onboard import Odometry, Status, Trajectory
from ..onboard.kernel.observer import drag_per_s
from ..onboard.settings import FilterSettings, ModelInfo
from ..onboard.units import Array
from . import cruise
from .metrics import never_moves, score
from .uncertainty import coverage

LITTLE_FLIGHT_S = 120.0
WEAK_DRAG_CORRELATION = 0.75


@dataclass(frozen=True)
class Assessment:
    """Means over the held-out flights. What needs labels is NaN without them."""

    velocity_rmse_mps: float
    ate_m: float
    never_moves_mps: float
    never_moves_ate_m: float
    coverage: float
    trimmed_share: float
    end_distance_m: float
    cruise_responses: Array

    def improves_on(self, other: "Assessment") -> bool:
        return self.velocity_rmse_mps < other.velocity_rmse_mps


def assess(odometry: Odometry, logs: list[Log]) -> Assessment:
    labelled, unlabelled = [], []
    for log in logs:
        rows = odometry.reset().step_many(log.imu)
        unlabelled.append([(rows[:, -1].astype(int) & Status.TRIMMED).any(), np.linalg.norm(rows[-1, 1:4])])
        if log.reference is not None:
            ours, still = (
                score(side, log.reference) for side in (Trajectory.from_rows(rows), never_moves(log.reference))
            )
            errors = ours.velocity_rmse_mps, ours.ate_rmse_m, still.velocity_rmse_mps, still.ate_rmse_m
            labelled.append([*errors, coverage(rows, log.reference)])
    means = *np.mean(labelled or [[math.nan] * 5], axis=0), *np.mean(unlabelled, axis=0)
    responses = cruise.simulated_responses(lambda: odometry.reset(trim="auto"), simulated_airframe(odometry.model.info))
    return Assessment(*means, cruise_responses=responses)


def simulated_airframe(info: ModelInfo) -> Airframe:
    """The simulator's nearest likeness of the vehicle that a model was trained on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # in gimbal lock the angles are not unique, but any of them will do
        roll, pitch, yaw = Rotation.from_matrix(info.mounting).as_euler("xyz", degrees=True)
    noise = max(1.0, info.filter.rotor_vibration_mps2 / FilterSettings.rotor_vibration_mps2)
    level_per_s = float(drag_per_s(info.drag_law, 1.0, np.mean(cruise.SPEEDS_MPS), 0.0))  # its drag is linear
    return Airframe(drag_per_s=level_per_s, mounting_deg=(roll, pitch, yaw), noise=noise)


def describe(info: ModelInfo, after: Assessment, before: Assessment | None, export_difference_mps: float) -> str:
    """The report of a training or, given `before`, of a calibration."""
    if before is not None and not after.improves_on(before):
        kept = "calibration did not help, so the folder holds the model that it started from"
        return _table({"Before": _errors(before), "After": _errors(after), "Result": kept})
    record, axis = info.training, ", ".join(f"{round(value, 2) + 0:.2f}" for value in info.mounting[2])
    correlation = record["drag_correlation"]
    lines = {
        "Flights": f"{record['flight_s']:.0f} s from {len(record['logs'])} logs, "
        f"{record['labelled_flight_s']:.0f} s of it labelled",
        "Training": f"best at step {record['best_step']} of {record['steps']}, seed {record['seed']}",
        "Airframe": f"drag {info.drag_per_s:.3f} /s (correlation {correlation:.2f}), thrust along {axis}",
        "Export": f"onnxruntime agrees with torch to {export_difference_mps:.0e} m/s",
        "Held out": ", ".join(record["validation_logs"]),
    }
    if before is not None:
        lines["Before"] = _errors(before)
    if math.isfinite(after.velocity_rmse_mps):
        lines["Error" if before is None else "After"] = _errors(after)
        lines["Never moves"] = f"velocity {after.never_moves_mps:.3f} m/s, ATE {after.never_moves_ate_m:.2f} m"
        lines["Uncertainty"] = f"{after.coverage:.0%} of velocity errors lie inside the 95% interval"
    else:
        lines["Error"] = "unknown without labels"
        if info.filter.velocity_std_scale == FilterSettings.velocity_std_scale:
            lines["Error"] += ", and the reported uncertainty is not calibrated"
        lines["Closure"] = f"they end {after.end_distance_m:.2f} m from their start: compare with where they landed"
    lines["Trim"] = f"found on {after.trimmed_share:.0%} of held-out flights"
    lines["Cruise"] = (
        f"reads {after.cruise_responses.min():.2f} to {after.cruise_responses.max():.2f} of a simulated one"
    )
    lines["Verdict"] = "; ".join(_doubts(info, after)) or "no warning signs. Trust it for flights like these"
    return _table(lines)


def _doubts(info: ModelInfo, result: Assessment) -> list[str]:
    checks = {
        "little flight to learn from: record more": info.training["flight_s"] < LITTLE_FLIGHT_S,
        "drag is unclear: fly faster, and out of wind": info.training["drag_correlation"] < WEAK_DRAG_CORRELATION,
        "it is little better than answering zero": result.velocity_rmse_mps > 0.6 * result.never_moves_mps,
        "most take-offs gave no trim, so expect drift: climb straight up for 3 s": result.trimmed_share < 0.5,
        "it misreads a steady cruise": not cruise.passes(result.cruise_responses),
    }
    return [doubt for doubt, holds in checks.items() if holds]


def _errors(result: Assessment) -> str:
    return f"velocity {result.velocity_rmse_mps:.3f} m/s, ATE {result.ate_m:.2f} m"


def _table(lines: dict[str, str]) -> str:
    return "".join(f"{label:12} {text}\n" for label, text in lines.items())
