"""Analyses of one real exam: scoring, calibration, screening and local dependence."""
