# What dependence within blocks of five items does to Type I error and power.
n_cheaters: 50
n_exposed: 7
exposure: random
success: 0.9
testlet_size: 5
testlet_sd: [0, 0.5, 1]
detectors: [lcz, lco_diff, ht, u3, lz_star, mixture]
replications: 40
