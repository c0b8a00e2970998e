"""Cues, the surface features of a row: naming them, finding them, editing them and auditing a table for them."""
