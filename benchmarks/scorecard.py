"""A run's score beside the baseline's, in the words that the terminal and the report share."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from ..onboard import DinsioError, Trajectory
from .alignment import ALIGNMENTS
from .intervals import Interval
from .metrics import Comparison, Score, compare, never_moves, score
from .pairing import usual_step
from .runs import Run

LONGEST_STEP_S = 1.5  # stamps further apart on both sides are in another unit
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
        if min(usual_step(run.estimate.t), usual_step(reference.t)) > LONGEST_STEP_S:
            raise DinsioError(f"{run.path} has a pose every {usual_step(run.estimate.t):g} s: give stamps in seconds")
        baseline = score(never_moves(comparison.reference), comparison.reference, align, interval)
        return cls(run, reference_name, comparison, baseline, interval)

    def as_json(self) -> dict[str, Any]:
        names = {"estimate": str(self.run.path), "reference": self.reference_name}
        errors = {key: value for key, value in asdict(self.baseline).items() if key.startswith(_ERRORS)}
        return names | asdict(self.comparison.score) | {"labels": self.run.labels, "never_moves": errors}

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
        return f"{ours.poses:,} poses over {ours.duration_s:.1f} s, on a path of {ours.path_length_m:.1f} m.{left_out}"


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"
