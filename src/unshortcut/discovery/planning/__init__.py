"""How to treat the cues that were chosen: the `Plan`, and a module for each of its parts."""
