"""A case: one candidate and all that it is held to. Flags and gate files both become cases."""
