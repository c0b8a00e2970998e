"""Bias sources: frozen models that hold the shortcut, one to a file."""
