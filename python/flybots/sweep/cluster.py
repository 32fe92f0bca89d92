"""Runs jobs on a Ray cluster that is already there.

flybots never starts one. With its dashboard and usage reporting off, a Ray head still asks cloud
metadata addresses where it is running, and reports that reporting is off.
"""

import collections
import logging
import os
import socket
from collections.abc import Mapping
from types import ModuleType
from urllib.parse import urlsplit

from flybots._support.checks import import_extra
from flybots.sweep.job import ATTEMPTS, Arrivals, Job, Outcome, run_job

_CONNECT_SECONDS = 10
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Else Ray swaps `localhost` for the address from which it can reach a public DNS server.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def check_address(address: str) -> str:
    """Only lets through what Ray takes to mean an existing cluster: `local` would start one."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
    if address != "auto":
        _host_and_port(address)
    return address


def run_on_ray(jobs: Mapping[str, Job], address: str, threads: int) -> Arrivals:
    os.environ.update(_QUIET)  # Ray reads these as it is imported
    ray = import_extra("ray", "ray", "--ray")
    try:
        _connect(ray, check_address(address))
        # Ray's own retries would repeat a run that it killed for memory without end.
        remote = ray.remote(num_cpus=threads, max_retries=0)(run_job)
        errors = ray.exceptions
        fatal = errors.WorkerCrashedError, errors.NodeDiedError, errors.OutOfMemoryError
        deaths: collections.Counter[str] = collections.Counter()
        pending = {remote.remote(name, job, threads): name for name, job in jobs.items()}
        while pending:
            (ready,), _ = ray.wait(list(pending))
            name = pending.pop(ready)
            try:
                outcome = ray.get(ready)
            except fatal as error:
                deaths[name] += 1
                if deaths[name] < ATTEMPTS:
                    pending[remote.remote(name, jobs[name], threads)] = name
                    continue
                outcome = Outcome.lost(type(error).__name__)
            except errors.RayError as error:
                outcome = Outcome.from_error(error)
            yield name, outcome
    finally:
        ray.shutdown()  # ends our job and its runs, not the cluster


def _connect(ray: ModuleType, address: str) -> None:
    try:
        if address != "auto":  # Ray itself would retry for minutes
            socket.create_connection(_host_and_port(address), _CONNECT_SECONDS).close()
        # Workers' output would land among ours, and in that of --json.
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, RuntimeError, ray.exceptions.RayError) as error:
        raise ConnectionError(f"cannot join the Ray cluster at {address}: {error}") from error


def _host_and_port(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        if parts.scheme in ("", "ray") and parts.hostname and parts.port:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise ValueError(
        f"--ray takes the address of a running cluster: HOST:PORT, ray://HOST:PORT or auto; "
        f"got {address!r}. Without --ray, the sweep runs on this machine"
    )
