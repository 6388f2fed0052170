"""Step 3: choose the hyperparameters, score the method on held-out rows, and fit it to all rows."""
