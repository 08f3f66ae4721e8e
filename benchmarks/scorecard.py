"""A run's score beside the baseline's, in the words that the terminal and the report share."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..onboard import DinsioError, Trajectory
from ..onboard.units import Array
from .alignment import ALIGNMENTS, rotation_matrices
from .intervals import Interval
from .metrics import Comparison, Score, compare, never_moves, score
from .pairing import usual_step
from .runs import Run

TURN_S, MAX_TURNS = 0.3, 4000
MIN_TURN_RAD, MIN_TURN_AGREEMENT = 0.02, 0.5
_ERRORS = ("ate_", "rpe_rmse", "velocity_", "drift_")


@dataclass(frozen=True)
class Line:
    label: str
    estimate: str
    baseline: str
    protocol: str


@dataclass(frozen=True)
class Scorecard:
    run: Run
    reference_name: str
    comparison: Comparison
    baseline: Score  # of an estimate that never moves, over the same stamps
    interval: Interval

    @classmethod
    def of(cls, run: Run, reference: Trajectory, reference_name: str, align: str, interval: Interval) -> "Scorecard":
        try:
            comparison = compare(run.estimate, reference, align, interval)
        except DinsioError as error:
            raise DinsioError(f"{run.path} against {reference_name}: {error}") from error
        baseline = score(never_moves(comparison.reference), comparison.reference, align, interval)
        return cls(run, reference_name, comparison, baseline, interval)

    def as_json(self) -> dict[str, Any]:
        names = {"estimate": str(self.run.path), "reference": self.reference_name}
        errors = {key: value for key, value in asdict(self.baseline).items() if key.startswith(_ERRORS)}
        remarks = {"labels": self.run.labels, "turns_agree": self.turns_agree(), "never_moves": errors}
        return names | asdict(self.comparison.score) | remarks

    def lines(self) -> list[Line]:
        ours, still = self.comparison.score, self.baseline
        in_body = ours.frame == "body"
        frame = "each side in its own body frame" if in_body else "world frame after alignment, for want of an attitude"
        scale = f" (scale {ours.scale:.4f})" if ours.align == "sim3" else ""
        pairs = f"all {ours.rpe_pairs:,} pairs" if ours.rpe_pairs else "no two poses are"
        derived = f"; from the positions of the {' and the '.join(ours.differenced)}" if ours.differenced else ""
        axes = zip("xyz", ours.velocity_axis_rmse_mps, still.velocity_axis_rmse_mps, strict=True)
        numbers = [
            ("ATE (m)", ours.ate_rmse_m, still.ate_rmse_m, f"RMSE; {ours.align}: {ALIGNMENTS[ours.align]}{scale}"),
            ("  worst", ours.ate_max_m, still.ate_max_m, ""),
            ("RPE (m)", ours.rpe_rmse_m, still.rpe_rmse_m, f"RMSE; {pairs} {self.interval} apart; {ours.frame} frame"),
            ("Velocity (m/s)", ours.velocity_rmse_mps, still.velocity_rmse_mps, f"RMSE; {frame}{derived}"),
            *((f"  {axis}", error, baseline, "") for axis, error, baseline in axes),
            ("Drift (%)", ours.drift_percent, still.drift_percent, "error from first to last pose, over the path"),
        ]
        return [Line(label, figure(value), figure(baseline), protocol) for label, value, baseline, protocol in numbers]

    def extent(self) -> str:
        ours = self.comparison.score
        left_out = f" {ours.unscored_poses:,} more have no reference or repeat a stamp." * bool(ours.unscored_poses)
        text = f"{ours.poses:,} poses over {ours.duration_s:.1f} s, on a path of {ours.path_length_m:.1f} m.{left_out}"
        if not self.turns_agree():
            text += " RPE and velocity mislead: the two sides differ in body axes or clock. Run `dinsio check`."
        return text

    def turns_agree(self) -> bool:
        """Whether both sides turn about the same body axes at the same times, as far as they turn at all."""
        reference = self.comparison.reference
        if self.comparison.score.frame != "body" or reference.quaternion is None:
            return True
        picks = slice(0, MAX_TURNS * (step := math.ceil(TURN_S / usual_step(reference.t))), step)
        ours, theirs = _turns(self.comparison.axes[picks]), _turns(rotation_matrices(reference.quaternion[picks]))
        size = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
        return size <= len(ours) * MIN_TURN_RAD**2 or bool(np.sum(ours * theirs) > MIN_TURN_AGREEMENT * size)


def _turns(axes: Array) -> Array:
    """From each attitude to the next, as small rotation vectors in the body frame."""
    step = axes[:-1].transpose(0, 2, 1) @ axes[1:]
    return (step - step.transpose(0, 2, 1))[:, [2, 0, 1], [1, 2, 0]] / 2


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"
