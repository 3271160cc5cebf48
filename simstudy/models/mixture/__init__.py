"""The latent group that shares exposed items: its model, the search for it, and the test against the null model."""
