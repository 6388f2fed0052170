"""Routes that work on the dual variables, one for each row."""
