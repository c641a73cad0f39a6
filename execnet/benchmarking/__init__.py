"""`bench`: how fast a model is, and the search for the highest rate."""
