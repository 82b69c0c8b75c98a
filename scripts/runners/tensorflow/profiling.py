"""Time by operation, from TensorFlow's profiler."""

import tempfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf
from tensorflow.tsl.profiler.protobuf import xplane_pb2

# These only hold other operations.
_CONTAINERS = ("StatefulPartitionedCall", "PartitionedCall", "While", "StatelessWhile", "_XlaRun", "XlaLaunch")


def _name(event: xplane_pb2.XEvent, plane: xplane_pb2.XPlane) -> str | None:
    """Gives the type of TensorFlow's operation, or the name of XLA's, if the event is one."""
    stats = {plane.stat_metadata[stat.metadata_id].name: stat for stat in event.stats}
    about = plane.event_metadata[event.metadata_id]
    if stat := stats.get("tf_op") or stats.get("hlo_op"):  # a kernel of XLA's, or on a GPU
        return (stat.str_value or plane.stat_metadata[stat.ref_value].name).rpartition(":")[2] or about.name
    _, colon, kind = about.name.rpartition(":")
    return kind if colon and "::" not in about.name and kind.isidentifier() else None


def operations(work: Callable[[], object], on_gpu: bool) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            work()
        trace = xplane_pb2.XSpace.FromString(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    seconds: dict[str, float] = defaultdict(float)
    for plane in (plane for plane in trace.planes if plane.name.startswith("/device:GPU" if on_gpu else "/host:CPU")):
        for event in (event for line in plane.lines for event in line.events):
            if (name := _name(event, plane)) and name not in _CONTAINERS:
                seconds[name] += event.duration_ps / 1e12
    return seconds
