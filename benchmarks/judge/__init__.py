"""Measure the judge itself: the probe and the verdict, on function models whose behaviour is known."""
