"""Small tools that every layer uses: errors, files, units, the clock and the operating system."""
