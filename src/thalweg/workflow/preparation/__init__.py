"""Step 2: check a table against the options, and turn it into a `Dataset` of features, target and weights."""
