# The conditions of `structure`, with 5% of the examinees recalling a random third of the items.
share: 0.05
n_exposed: 10
exposure: random
success: 0.9
baseline: false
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
replications: 20
