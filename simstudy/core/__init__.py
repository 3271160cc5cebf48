"""Utilities that know nothing about exams."""
