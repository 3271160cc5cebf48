"""The tables and figures of Clark's (2010) dissertation."""

THESIS_GRIDS = ("full", "study1", "study2")
STRATA_FIGURE_NAME = "figure12"
