"""Types, shapes, values and the files that hold them."""
