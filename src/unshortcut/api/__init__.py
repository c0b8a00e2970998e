"""The public functions, whose docstrings are also the commands' help. Each checks its input before it imports torch."""
