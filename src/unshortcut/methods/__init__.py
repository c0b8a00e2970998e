"""Methods: a bias source and an objective, with or without retrospection."""
