"""A run as one HTML page, which needs neither a network nor JavaScript."""

from .writing import leave_report, write_report

__all__ = ["leave_report", "write_report"]
