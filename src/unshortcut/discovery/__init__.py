"""Finding shortcuts: the audit of a table, the probe of a model, the evidence on a cue, and the plan against it."""
