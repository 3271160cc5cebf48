# No cheaters: Type I error by ability, and the loadings.
n_cheaters: 0
detectors: [lcz, lco_diff]
