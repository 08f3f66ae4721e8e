"""What flies: sample types, the estimator, the loop and the run folder."""

from typing import TYPE_CHECKING, Any

from .errors import DinsioError
from .estimate import Estimate, Status
from .fix import Fix
from .source import Batch, Source
from .trajectory import Trajectory

if TYPE_CHECKING:
    from .odometry import Odometry

__all__ = ["Batch", "DinsioError", "Estimate", "Fix", "Odometry", "Source", "Status", "Trajectory"]


def __getattr__(name: str) -> Any:
    # The estimator brings numba and onnxruntime, which `--help`, `check` and `score` should not wait for.
    if name == "Odometry":
        from .odometry import Odometry

        return Odometry
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
