"""Simulated exams: users' generators, and the shipped one with its banks, structures, delivery and behaviours."""
