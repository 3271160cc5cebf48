"""Monte Carlo studies: conditions, replications and stored results."""
