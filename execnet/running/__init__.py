"""`run`: each inference's times and outputs."""
