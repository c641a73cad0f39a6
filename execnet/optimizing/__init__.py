"""`optimize`: making variants of a model with existing libraries, and choosing one that keeps its answers."""
