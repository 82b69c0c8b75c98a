"""The machine's lock, which keeps a timed job apart from all other jobs, across runs and users.

It is a queue in one file: first come, first served. Each job has a ticket, and holds a lock on the byte of that number
for as long as it waits or runs. The system releases that lock when the job ends, however it ends.
"""

import contextlib
import fcntl
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import BinaryIO

from pydantic import Field

from samestep.errors import printable
from samestep.schema import Frozen

_QUEUE_BYTE = 0  # is locked by whoever reads or writes the file


class _Ticket(Frozen):
    number: int = Field(gt=_QUEUE_BYTE, lt=2**31)
    alone: bool
    job: str = Field(max_length=400)


def _open_queue() -> BinaryIO:
    path = os.environ.get("SAMESTEP_MACHINE_LOCK") or "/tmp/samestep-machine.lock"
    with contextlib.suppress(FileExistsError):  # opening another user's file with O_CREAT is refused in /tmp
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o666))
    # In a shared folder, anyone could have put a link to one of the user's own files there.
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW)) as file, contextlib.suppress(PermissionError):
        os.fchmod(file.fileno(), 0o666)
    return open(os.open(path, os.O_RDWR | os.O_NOFOLLOW), "r+b", buffering=0)


def _has_ended(queue: BinaryIO, ticket: _Ticket, wait: bool = False) -> bool:
    try:
        fcntl.lockf(queue, fcntl.LOCK_SH | (0 if wait else fcntl.LOCK_NB), 1, ticket.number)
    except (BlockingIOError, PermissionError):
        return False
    fcntl.lockf(queue, fcntl.LOCK_UN, 1, ticket.number)
    return True


def _take_ticket(queue: BinaryIO, job: str, alone: bool) -> list[_Ticket]:
    """Joins the queue, and gives the jobs that are ahead."""
    fcntl.lockf(queue, fcntl.LOCK_EX, 1, _QUEUE_BYTE)
    ahead = []
    for line in queue.read().splitlines():
        with contextlib.suppress(ValueError):  # anyone may write to the file
            ticket = _Ticket.model_validate_json(line)
            if not _has_ended(queue, ticket):
                ahead.append(ticket)
    number = 1 + max((ticket.number for ticket in ahead), default=_QUEUE_BYTE)
    own = _Ticket(
        number=number, alone=alone, job=f"{job[:300]} (process {os.getpid()}, since {time.strftime('%H:%M')})"
    )
    fcntl.lockf(queue, fcntl.LOCK_EX, 1, own.number)
    queue.seek(0)
    queue.write("".join(f"{ticket.model_dump_json()}\n" for ticket in (*ahead, own)).encode())
    queue.truncate()
    fcntl.lockf(queue, fcntl.LOCK_UN, 1, _QUEUE_BYTE)
    return ahead


class _Place:
    """This process's place in the queue."""

    def __init__(self, job: str, alone: bool) -> None:
        self._job, self._alone = job, alone
        self._open = contextlib.ExitStack()

    def wait_for_turn(self) -> None:
        queue = self._open.enter_context(_open_queue())
        for ticket in _take_ticket(queue, self._job, self._alone):
            if (self._alone or ticket.alone) and not _has_ended(queue, ticket):
                print(f"Waiting for another samestep job: {printable(ticket.job)}", file=sys.stderr, flush=True)
                _has_ended(queue, ticket, wait=True)

    def leave(self) -> None:
        self._open.close()


_held: list[_Place] = []  # at most one, since the system keeps these locks by process
_stepping_aside = threading.Lock()


@contextlib.contextmanager
def hold_machine(job: str, alone: bool) -> Iterator[None]:
    """Waits for this job's turn. Timed jobs hold the machine alone, and others, such as builds, share it."""
    assert not _held
    place = _Place(job, alone)
    _held.append(place)
    try:
        place.wait_for_turn()
        yield
    finally:
        place.leave()
        _held.clear()


def share_machine(job: str) -> contextlib.AbstractContextManager[None]:
    """Keeps untimed work apart from other jobs' timing, unless it is part of a job that has had its turn."""
    return contextlib.nullcontext() if _held else hold_machine(job, alone=False)


@contextlib.contextmanager
def stepping_aside() -> Iterator[None]:
    """Gives up the machine while this job waits for something else, and then queues for it again."""
    with _stepping_aside:
        for place in _held:
            place.leave()
        yield
        for place in _held:
            place.wait_for_turn()
