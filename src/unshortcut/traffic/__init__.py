"""Evidence from where a model is used: its unlabelled texts, and answers for a few of them."""
