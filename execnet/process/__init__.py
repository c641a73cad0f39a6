"""Child processes, and the watch that is kept over work in this one."""
