"""The table of rows that `adaptive` shares with its compiled loop."""

WEIGHT, LENGTH, OVERLAP, TARGETS = range(4)  # a row of the table; its slopes follow its targets
