"""A Hugging Face classifier seen as two parts: rows to h, and the linear head that reads h."""
