"""Statistical models: arrays in, fits out."""
