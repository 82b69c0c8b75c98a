"""The pacer: a frozen workload that takes turns with every CPU cell, so that the host's drift can be divided out.

It is not a row. A host slows programs in two ways that come and go apart: in how fast its CPUs exchange data, and in
how fast each runs by itself. So a step has two parts: a matrix product on all threads, and interpreter loops that the
CPUs share out. scripts/benchmarks/pacers.py tries other workloads. Any change to this file changes the key of every
CPU round.
"""

import json
import os
import sys

LOOPS = 2  # in a step: about half as long as its product
LOOP, REPLY = b"l", b"r"
CPUS = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else range(int(os.environ["OMP_NUM_THREADS"]))


def interpret(queue: int) -> None:
    while order := os.read(queue, 1):
        if order == REPLY:
            print("{}", flush=True)
            continue
        table = {}
        for number in range(2000):
            table[number & 63] = abs(number)


def start_interpreters() -> int:
    """One process on each CPU, and the queue that they all take orders from."""
    reading, writing = os.pipe()
    for cpu in CPUS:
        if os.fork() == 0:
            os.close(writing)
            if sys.platform == "linux":
                os.sched_setaffinity(0, {cpu})
            interpret(reading)
            os._exit(0)
    os.close(reading)
    return writing


def main() -> None:
    queue = start_interpreters()
    # BLAS threads wait by spinning. These make them stop within a millisecond, and leave the CPUs to the interpreters.
    os.environ.update(OPENBLAS_THREAD_TIMEOUT="19", KMP_BLOCKTIME="1")
    import numpy as np  # it starts threads, so not before the forks

    left, right, product = (np.full(shape, 0.5, np.float32) for shape in ((128, 784), (784, 128), (128, 128)))
    if sys.platform == "linux":  # if a busy host leaves two on one CPU, a product takes a hundred times as long
        np.matmul(left, right, out=product)
        for thread, cpu in zip(sorted(map(int, os.listdir("/proc/self/task"))), CPUS, strict=False):
            os.sched_setaffinity(thread, {cpu})
    with open(queue, "wb") as orders:
        for line in sys.stdin:
            steps = json.loads(line)["steps"]
            for _ in range(steps):
                np.matmul(left, right, out=product)
            orders.write(LOOP * LOOPS * steps + REPLY)
            orders.flush()


if __name__ == "__main__":
    main()
