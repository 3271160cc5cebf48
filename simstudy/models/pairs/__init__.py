"""How alike two examinees' answers are, and the search of all pairs."""
