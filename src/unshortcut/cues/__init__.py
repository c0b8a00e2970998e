"""Cues, the surface features of a row: naming them, finding them in texts, and their features."""
