"""Measuring any number of sides so close together that all of them meet the same machine."""
