"""Response patterns relative to the Guttman pattern."""
