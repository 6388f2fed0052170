"""The arrays that `online` shares with its compiled loops."""

# A column's state. COEF is in its unit, which is 1/INVERSE; the average is COEF − LAG/(1 + … + rows).
COEF, LAG, RATE, INVERSE = range(4)
# Totals. Each output has its own MEAN_SQUARE, the mean g²; the first holds the rest. LENGTH is the mean ‖u‖².
# FAR counts the centred columns.
ROWS, WEIGHT, LOSS, LENGTH, MEAN, SPREAD, FAR, MEAN_SQUARE = range(8)
# The window. A column has its largest size, and how many entries equalled or raised the record. The last
# place holds the target's range.
RECORDS, PEAK = LOWEST, HIGHEST = range(2)
# It also holds the range of each column that has kept far from 0 in the current look, and last their number.
LOW, HIGH = 2, 3
