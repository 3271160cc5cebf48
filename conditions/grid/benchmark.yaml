# Every detector on three kinds of leak, each with Study 2's twelve cells.
n_cheaters: [10, 50, 100, 250]
n_exposed: [3, 7, 13]
baseline: false
blocks:
  - {exposure: hardest} # thesis
  - {exposure: random, success: 0.9} # scattered
  - {exposure: random, success: 0.9, cheater_mean: 0, cheater_sd: 1} # able
detectors: [lco, lcz, lco_diff, lico, r_pbis, caution, modified_caution, ht, u3, zu3, guttman, guttman_normed,
            nci, l0, lz, lz_star, eci2z, eci2z_star, eci4z, eci4z_star, infit, outfit, cusum, ppc, l_s, r_s,
            mixture, oracle]
alphas: [0.01]
replications: 200
