# Hydra's entry point. A grid is added with +grid=NAME. The other defaults, and every key's rule, are in
# simstudy/study/keys.py and simstudy/generate/design.py.
defaults:
  - _self_
detectors: [lcz, lco_diff]
