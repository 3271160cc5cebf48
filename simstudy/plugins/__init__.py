"""Users' and shipped functions that request their inputs by argument name."""
