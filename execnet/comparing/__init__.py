"""`compare`: rounds, the verdict, the agreement of outputs, and saved results."""
