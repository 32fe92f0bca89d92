"""Runs jobs in processes on this machine.

The standard library's pools do not fit: one dead worker breaks or hangs them for every run, and
`concurrent.futures` cannot stop a run that has begun.
"""

import collections
import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping
from multiprocessing import connection, resource_tracker

from flybots.sweep.job import ATTEMPTS, Arrivals, Job, Outcome, run_job


def run_locally(jobs: Mapping[str, Job], workers: int, threads: int) -> Arrivals:
    waiting = collections.deque(jobs)
    deaths: collections.Counter[str] = collections.Counter()
    idle: list[_Worker] = []
    busy: dict[_Worker, str] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < workers:
                worker, name = idle.pop() if idle else _Worker(), waiting.popleft()
                busy[worker] = name
                with contextlib.suppress(ConnectionError):  # if it is dead, reading will show it
                    worker.pipe.send((name, jobs[name], threads))
            ready = connection.wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                name = busy[worker]
                try:
                    outcome = worker.pipe.recv()
                    idle.append(worker)
                except (EOFError, OSError):
                    outcome = Outcome.lost(worker.stop())
                    deaths[name] += 1
                del busy[worker]
                if worker in idle or deaths[name] == ATTEMPTS:
                    yield name, outcome
                else:
                    waiting.appendleft(name)
    finally:
        for worker in {*idle, *busy}:
            worker.stop()


class _Worker:
    def __init__(self) -> None:
        # Not forked: the progress bar has a thread running.
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs,), daemon=True)
        # Ctrl-C goes to the whole process group, and is for the sweep alone to answer. A worker
        # inherits the mask, so it is deaf even while it imports.
        resource_tracker.ensure_running()  # starting this would undo the mask
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._process.start()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            theirs.close()

    def stop(self) -> str:
        """Says how it ended."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        code = self._process.exitcode or 0
        return f"signal {-code}" if code < 0 else f"exit status {code}"


def _serve(pipe: connection.Connection) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(run_job(*pipe.recv()))


def _end_with_parent() -> None:
    """A sweep that is killed must not leave hours of training behind with nobody to report to."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
