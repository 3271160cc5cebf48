# Honest exams with the structure of real ones: how often does a detector accuse somebody?
n_cheaters: 0
items: random
n_items: 30
blocks:
  - {} # one ability, and independent items
  - {n_multipart: 5, part_rule: [repeats, requires]}
  - {testlet_size: 5, testlet_sd: 1}
  - {stop_share: 0.2, after_stop: [wrong, guess]}
  - {second_share: 0.33}
  - {subgroup_share: [0.1, 0.4]}
detectors: [lco_diff, ht, lz_star, mixture]
alphas: [0.01]
replications: 40
