"""A run as one HTML page, which needs neither a network nor JavaScript."""

from .writing import save_run_report, write_report

__all__ = ["save_run_report", "write_report"]
