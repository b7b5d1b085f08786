"""Views of an evaluation's results: single figures, tables, text, plots, files and gates."""

from fastroc.report.estimate import Difference, Estimate
from fastroc.report.report import Report

__all__ = ["Difference", "Estimate", "Report"]
