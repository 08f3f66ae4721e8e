"""One offline HTML file with a run's scores and plots."""

from .page import write_report

__all__ = ["write_report"]
