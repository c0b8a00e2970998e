"""The public functions. Each imports torch only once its input has been checked."""
