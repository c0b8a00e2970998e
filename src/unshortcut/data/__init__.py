"""From files and frames to labelled rows. Nothing here imports torch."""
