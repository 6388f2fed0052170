"""Routes that solve a smaller problem by the other routes: on fewer rows, or on fewer columns."""
