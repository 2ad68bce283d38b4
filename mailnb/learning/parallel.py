"""Spreads work on many messages over every core. The results are those of a plain loop.

The workers start afresh, and so share no database connection or thread with the command. They
never see Ctrl-C, and end when the command does, however that ends.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from functools import partial
from itertools import chain, starmap
from typing import Any, TypeVar

from mailnb.errors import MailnbError
from mailnb.garbage import collect_seldom

Note = TypeVar("Note")
Result = TypeVar("Result")
Chunk = list[tuple[Note, bytes]]
Work = Callable[[Chunk[Note]], list[Result]]

CHUNK_MESSAGES = 100
CHUNK_BYTES = 1 << 20
# With no more chunks than this, the workers would not earn back the time that they take to start.
FEW_CHUNKS = 15
# How far the workers may run ahead, so that they go on while the command is busy.
CHUNKS_AHEAD = 40
BYTES_AHEAD = 40 << 20
# The command cannot feed more.
MAX_WORKERS = 16

# In a worker: what it does with each chunk.
_work: Work[Any, Any]


def in_parallel(
    work: Callable[[Note, bytes], Result], mail: Iterable[tuple[Note, bytes]]
) -> Iterator[tuple[Note, bytes, Result]]:
    """`work(note, raw)` for each message, in order. `work`, notes and results are pickled."""
    return by_chunks(partial(_each, work), mail)


def by_chunks(
    work: Work[Note, Result], mail: Iterable[tuple[Note, bytes]]
) -> Iterator[tuple[Note, bytes, Result]]:
    """The same, for `work` that takes many messages and gives a result for each."""
    chunks = _chunks(mail)
    start, size = [], 0
    for chunk in chunks:
        start.append(chunk)
        size += _size(chunk)
        if len(start) > FEW_CHUNKS or size > BYTES_AHEAD:
            if pool := _pool(work):
                yield from _by_workers(pool, chain(_drained(start), chunks))
            break
    for chunk in chain(_drained(start), chunks):
        yield from _with_results(chunk, work(chunk))


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, MAX_WORKERS)


def _pool(work: Work[Any, Any]) -> ProcessPoolExecutor | None:
    if cores() == 1:
        return None
    try:
        return ProcessPoolExecutor(cores(), multiprocessing.get_context("spawn"), _begin, (work,))
    except (OSError, NotImplementedError):  # some containers have no shared memory for locks
        return None


def _by_workers(
    pool: ProcessPoolExecutor, chunks: Iterator[Chunk[Note]]
) -> Iterator[tuple[Note, bytes, Any]]:
    ahead: deque[tuple[Chunk[Note], Future[list[Any]]]] = deque()
    size = 0
    try:
        while True:
            while (
                len(ahead) < CHUNKS_AHEAD and size < BYTES_AHEAD and (chunk := next(chunks, None))
            ):
                ahead.append((chunk, _submit(pool, chunk)))
                size += _size(chunk)
            if not ahead:
                return
            chunk, future = ahead.popleft()
            size -= _size(chunk)
            yield from _with_results(chunk, future.result())
    except BrokenExecutor as error:
        raise MailnbError(
            "A process that was reading mail has died, perhaps for lack of memory. Run the "
            "command again; under `taskset -c 0` it uses one process."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _submit(pool: ProcessPoolExecutor, chunk: Chunk[Note]) -> Future[list[Any]]:
    """This may start a worker, which inherits the blocked signal from its first instant."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return pool.submit(_work_on, chunk)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _chunks(mail: Iterable[tuple[Note, bytes]]) -> Iterator[Chunk[Note]]:
    chunk, size = [], 0
    for note, raw in mail:
        chunk.append((note, raw))
        size += len(raw)
        if len(chunk) == CHUNK_MESSAGES or size >= CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _each(work: Callable[[Note, bytes], Result], chunk: Chunk[Note]) -> list[Result]:
    return list(starmap(work, chunk))


def _with_results(chunk: Chunk[Note], results: list[Result]) -> list[tuple[Note, bytes, Result]]:
    return [(note, raw, result) for (note, raw), result in zip(chunk, results, strict=True)]


def _drained(chunks: list[Chunk[Note]]) -> Iterator[Chunk[Note]]:
    while chunks:
        yield chunks.pop(0)


def _size(chunk: Chunk[Note]) -> int:
    return sum(len(raw) for _, raw in chunk)


def _begin(work: Work[Any, Any]) -> None:
    global _work
    _work = work
    os.nice(5)  # what the command does with the results cannot be shared out, and comes first
    collect_seldom()
    threading.Thread(target=_end_with_command, daemon=True).start()


def _end_with_command() -> None:
    if command := multiprocessing.parent_process():
        command.join()
        os._exit(1)


def _work_on(chunk: Chunk[Any]) -> list[Any]:
    return _work(chunk)
