"""ExecuteNetwork's command line, files and printed lines, as a translation to Settings and one more report."""
