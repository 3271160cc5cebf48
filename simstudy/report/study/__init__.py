"""The figures and the page of any study."""
