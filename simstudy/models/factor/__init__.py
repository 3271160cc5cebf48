"""Exploratory factor analysis with one or two factors."""
