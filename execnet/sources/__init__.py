"""Where a model comes from: a path, an example, the Hugging Face hub or a git commit."""
