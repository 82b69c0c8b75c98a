"""Says how much is about to be downloaded, before it starts."""

import sys
from collections.abc import Iterable

from samestep.plan.environments import Environment
from samestep.prepare import cache
from samestep.prepare.environments import prefix_of

LARGE_GB = 0.5


def download_gb(environments: Iterable[Environment]) -> float:
    """What building these environments would download, if they shared no package with each other or the cache."""
    sizes = {prefix_of(x.without_source): x.requirements.download_gb for x in environments if not x.existing}
    return sum(size for prefix, size in sizes.items() if not cache.is_complete(prefix))


def announce(environment: Environment) -> None:
    if (size := download_gb([environment])) >= LARGE_GB:
        print(f"Downloading about {size:.1f} GB for the environment {environment.name}.", file=sys.stderr, flush=True)
