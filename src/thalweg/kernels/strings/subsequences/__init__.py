"""The subsequence kernel, whose patterns may skip any number of characters."""
