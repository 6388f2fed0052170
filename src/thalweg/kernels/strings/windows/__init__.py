"""The spectrum, gapped and mismatch kernels, which sum over all pairs of windows (k-mers) of two strings."""
