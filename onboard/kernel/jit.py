"""How the kernel is compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Record = Any  # one element of a numpy structured array; numba reads its fields as attributes
Function = TypeVar("Function", bound=Callable[..., Any])

# numba's cache notices a change only in the entry point's own file. Entry points close over this digest, which
# makes it part of their cache key.
_KERNEL = Path(__file__).parent
_SOURCES = [*sorted(_KERNEL.glob("*.py")), *(_KERNEL.parent / name for name in ("estimate.py", "fix.py", "units.py"))]
SOURCE_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()


def compiled(function: Function) -> Function:
    """For functions called from compiled code. They never allocate, so they need no reference counts."""
    return numba.njit(function, error_model="numpy", _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)  # type: ignore


def entry_point(function: Function) -> Function:
    """For functions called from Python."""
    return numba.njit(function, error_model="numpy", _nrt=False, cache=True, no_cfunc_wrapper=True)  # type: ignore


def record(**fields: Any) -> np.dtype:
    """A record type. A field is a type, or the shape of an array of floats."""
    return np.dtype(
        [(name, "f8", kind) if isinstance(kind, tuple) else (name, kind) for name, kind in fields.items()], align=True
    )
