# After Karabatsos (2003), as a public re-run describes it.
model: rasch
n_examinees: 500
items: even
n_items: [17, 33, 65]
share: [0.05, 0.10, 0.25, 0.50]
ability: uniform
baseline: false
behaviour:
  - {name: copying, label: cheating, parameters: {ability: [-2, -0.5], b_min: 1.5, source: .inf}}
  - {name: creativity, parameters: {ability: [0.5, 2], b_max: -1.5}}
  - {name: guessing, parameters: {ability: [-2, -0.5], b_min: 0.5, chance: 0.25}}
  - {name: careless, parameters: {ability: [0.5, 2], b_max: -0.5, chance: 0.5}}
  - {name: random, parameters: {ability: [-2, 2], chance: 0.25}}
detectors: [lco, lcz, lco_diff, lico, r_pbis, caution, modified_caution, ht, u3, zu3, guttman, guttman_normed,
            nci, l0, lz, lz_star, eci2z, eci2z_star, eci4z, eci4z_star, infit, outfit, cusum, ppc]
replications: 100
