"""Hugging Face models: loading them, their tokens, their forward pass and the devices that they run on."""
