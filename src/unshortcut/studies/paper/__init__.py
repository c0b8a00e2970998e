"""The CI-sNLU paper: its tasks, where their files come from, its experiments and its figures."""
