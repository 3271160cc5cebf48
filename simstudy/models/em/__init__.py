"""Marginal maximum likelihood by EM on a grid of latent nodes: the core of the IRT, null and mixture fits."""
