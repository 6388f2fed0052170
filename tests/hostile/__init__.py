"""Problems that are hard on solvers, each made from a seed, and independent optima to judge their fits by."""
