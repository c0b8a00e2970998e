"""Objectives: how a bias enters the loss, one to a file."""
