"""CI-sNLU, from "Stable Natural Language Understanding via Invariant Causal Constraint". Start at `method.py`."""
