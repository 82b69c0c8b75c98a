"""Workloads that could be the pacer; pacers.py starts one by name."""

import json
import os
import sys

import numpy as np

LEFT, RIGHT, PRODUCT = (np.full(shape, 0.5, np.float32) for shape in ((128, 784), (784, 128), (128, 128)))
SOURCE, COPY = np.ones((2, 2**20), np.float32)


def product() -> None:
    np.matmul(LEFT, RIGHT, out=PRODUCT)


def interpreter() -> None:
    table = {}
    for number in range(2000):
        table[number & 63] = abs(number)


def memory() -> None:
    np.copyto(COPY, SOURCE)


step = {"product": product, "interpreter": interpreter, "memory": memory}[sys.argv[1]]
step()
if sys.platform == "linux" and step is product:  # as in the pacer
    threads = sorted(map(int, os.listdir("/proc/self/task")))
    for thread, cpu in zip(threads, sorted(os.sched_getaffinity(0)), strict=False):
        os.sched_setaffinity(thread, {cpu})
for line in sys.stdin:
    for _ in range(json.loads(line)["steps"]):
        step()
    print("{}", flush=True)
