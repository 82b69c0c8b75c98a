"""Why a runner is wrong: the known fault that reproduces its answer, and the smallest network that shows it."""
