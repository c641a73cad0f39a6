"""A model loaded with its settings, in this process or in a child."""
