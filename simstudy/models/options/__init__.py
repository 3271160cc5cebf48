"""Which option an examinee chooses: the nested logit model."""
