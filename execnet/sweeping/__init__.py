"""`sweep`: which settings to ship."""
