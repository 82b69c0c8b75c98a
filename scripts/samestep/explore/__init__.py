"""`samestep check --explore`: random networks of the whole grammar, and the smallest one that a runner gets wrong."""
