"""From predictions to metrics, slices, intervals and a verdict."""
