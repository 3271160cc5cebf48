# Cheaters crossed with exposed items: 12 conditions.
n_cheaters: [10, 50, 100, 250]
n_exposed: [3, 7, 13]
baseline: false
detectors: [lcz, lco_diff]
