"""Labelled scans, read from folders laid out as the public sets are or as plain pairs."""

from export.datasets.case import Case, LabelledScan
from export.datasets.layouts import find_cases, select_cases

__all__ = ["Case", "LabelledScan", "find_cases", "select_cases"]
