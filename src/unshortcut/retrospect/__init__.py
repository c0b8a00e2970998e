"""Counter-pair search and the update of g: tensors in, tensors out."""
