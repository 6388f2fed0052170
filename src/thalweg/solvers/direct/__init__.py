"""Routes that end in an exact linear solve."""
