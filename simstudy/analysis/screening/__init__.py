"""Screening a real exam: calibrated p-values, and flags that control the false discovery rate."""

lazy from simstudy.analysis.screening.run import screen

__all__ = ["screen"]
