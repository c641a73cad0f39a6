"""Settings in, Result out: the work behind every command."""
