"""`inspect` and `doctor`, which measure no model."""
