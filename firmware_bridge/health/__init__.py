"""Whether a log is fit to use, and the measurements behind that verdict, which training shares.

All of it looks at whole logs, future included: none of it is for the estimator.
"""

from .alignment import Alignment, align
from .checkup import Checkup, check
from .drag import Drag, fit_drag
from .findings import Finding
from .phases import airborne, at_rest
from .reference import body_velocity, sample_at
from .samples import usable
from .series import spans

__all__ = [
    "Alignment",
    "Checkup",
    "Drag",
    "Finding",
    "airborne",
    "align",
    "at_rest",
    "body_velocity",
    "check",
    "fit_drag",
    "sample_at",
    "spans",
    "usable",
]
