"""Newton's method with an L1 term, a constraint or any other penalty, and the solvers of its steps."""
