"""A run: its inputs, its stages, its folder, and what is done with a finished one."""
