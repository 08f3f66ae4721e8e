"""Recorded logs, recognised by their content and converted to SI units in the forward-left-up frame."""

from .conventions import Conventions, LogOptions
from .formats import Log, logs_in, open_log, read_log, read_trajectory

__all__ = ["Conventions", "Log", "LogOptions", "logs_in", "open_log", "read_log", "read_trajectory"]
