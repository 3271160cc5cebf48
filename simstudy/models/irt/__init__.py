"""Item response models: item parameters, calibration and abilities."""
