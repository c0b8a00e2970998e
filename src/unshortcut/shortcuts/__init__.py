"""Blind views of a table, which can't see its meaning, and the cues found with them."""
