"""The null model of an exam: its own structure, with no cheating."""
