"""Probe a model: edit cues in and out of texts, and count the answers that move. It needs no labels."""

from unshortcut.discovery.probe.runner import Probe

__all__ = ["Probe"]
