# An adaptive test whose most administered items leak, and a list of them that is partly wrong.
delivery: adaptive
items: random
n_items: 300
test_length: 30
max_exposure_rate: 0.25
n_cheaters: 50
n_exposed: 30
exposure: most_administered
success: 0.9
baseline: false
list_recall: [0.5, 0.75, 1]
n_false_listed: [0, 30]
item_parameters: known
detectors: [l_s, r_s, lz_star]
alphas: [0.01]
replications: 200
