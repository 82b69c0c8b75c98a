"""Time by kernel, from the lines that tinygrad prints under DEBUG=2."""

import contextlib
import io
import re
from collections import defaultdict
from collections.abc import Callable

from tinygrad import Context
from tinygrad.helpers import ansistrip

_KERNEL = re.compile(r"^\*\*\* \S+ +\d+ (.+?) +arg .* tm +([\d.]+)(us|ms|s) ?/", re.MULTILINE)
_SECONDS = {"us": 1e-6, "ms": 1e-3, "s": 1}


def kernels(work: Callable[[], object]) -> dict[str, float]:
    with contextlib.redirect_stdout(io.StringIO()) as printed, Context(DEBUG=2):
        work()
    seconds: dict[str, float] = defaultdict(float)
    for name, time, unit in _KERNEL.findall(ansistrip(printed.getvalue())):
        seconds["copy" if name.startswith("copy") else name] += float(time) * _SECONDS[unit]
    return seconds
