# A few seconds' check that everything works.
n_cheaters: 50
n_exposed: 7
detectors: [lcz, lco_diff]
replications: 20
