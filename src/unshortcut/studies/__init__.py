"""Many runs on the same rows, and what they show together."""
