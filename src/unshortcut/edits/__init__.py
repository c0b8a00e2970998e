"""Edits of a cue. The same edit serves training, the probe, stress sets and repair. Start at `base.py`."""
