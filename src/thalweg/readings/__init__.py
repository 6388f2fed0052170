"""Scores and terms in the units of the user's table, for plots, the report and the terminal alike."""
