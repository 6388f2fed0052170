"""Duality gaps with their allowances for rounding: proofs of how far a point is from the optimum, at most."""
