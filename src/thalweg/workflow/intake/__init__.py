"""Step 1: read the files, and find out whether they fit in memory."""
