# The dissertation's two studies, with its illustrations: 13 conditions.
n_cheaters: [10, 50, 100, 250]
n_exposed: [3, 7, 13]
detectors: [lcz, lco_diff]
illustrations: true
