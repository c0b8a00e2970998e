"""The published methods that CI-sNLU is compared with."""
