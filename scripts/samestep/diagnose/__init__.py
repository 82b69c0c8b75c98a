"""Why a runner is wrong: the known fault that reproduces its answer."""
