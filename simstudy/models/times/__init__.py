"""Response times: the log-normal model, its fit, and what times say about a group."""
