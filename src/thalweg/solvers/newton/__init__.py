"""Newton's method and its kin for a quadratic penalty: the loop, the models of the curvature, and kinks."""
