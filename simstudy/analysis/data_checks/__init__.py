"""Checks of a real exam's rows, columns and given parameters, made before any examinee is scored."""
