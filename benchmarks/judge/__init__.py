"""Measure the judge itself: the probe and the verdict, on models and tables whose truth is known."""
