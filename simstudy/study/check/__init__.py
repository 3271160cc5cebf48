"""The detector contract, made executable."""
