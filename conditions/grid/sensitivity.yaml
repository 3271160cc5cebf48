# What the reconstruction assumed, one thing at a time.
share: [0.01, 0.05, 0.10, 0.25]
n_exposed: 7
baseline: false
detectors: [lcz, lco_diff]
blocks:
  - model: [3pl, graded]
  - n_examinees: [200, 1000, 5000]
  - {items: even, n_items: [15, 25, 50]}
  - cheater_mean: [-1, 0, 1]
  - exposure: [hardest, random]
  - success: [0.5, 0.75, 1]
