"""A module or package for each command. Its function's docstring is also its help.

Each checks its input before it imports torch, so that `--help` and most errors are quick.
"""
