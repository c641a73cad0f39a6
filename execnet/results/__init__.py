"""What a command found: the records, how they are judged, and their file."""
