"""Time by operation, from XLA's trace."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import jax


def operations(work: Callable[[], object]) -> dict[str, float]:
    """Gives the seconds in each of XLA's operations, less those of the operations inside it, such as a loop's."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            work()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    seconds: dict[str, float] = defaultdict(float)
    for thread in (line for plane in trace.planes for line in plane.lines):
        events = [(event, dict(event.stats).get("hlo_op")) for event in thread.events]
        enclosing: list[tuple[float, str]] = []  # the end and the name of each
        for event, name in sorted(events, key=lambda pair: (pair[0].start_ns, -pair[0].duration_ns)):
            if name is None:
                continue
            enclosing = [(end, outer) for end, outer in enclosing if end > event.start_ns]
            if enclosing:
                seconds[enclosing[-1][1]] -= event.duration_ns / 1e9
            seconds[name] += event.duration_ns / 1e9
            enclosing.append((event.start_ns + event.duration_ns, name))
    return seconds
