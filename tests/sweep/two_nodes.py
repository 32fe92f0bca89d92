"""Starts a Ray cluster of two nodes, sweeps on it, and kills a worker in the middle of a run.

test_ray.py runs this in namespaces of its own: a network with only loopback, and a process tree
that ends with this script. It leaves what it saw in `report.json`.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

SIOCSIFFLAGS, IFF_UP = 0x8914, 1
SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # where it would report that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # take loopback, without looking for a route out
    "RAY_AUTH_MODE": "disabled",
}
NODE = {
    "node_ip_address": "127.0.0.1",
    "num_cpus": 1,
    "resources": {"TPU": 0},  # a TPU would be looked up in the cloud's metadata
    "include_dashboard": False,
}


def isolate(scratch):
    assert os.getpid() == 1, "this needs a process namespace of its own"
    assert not Path("/proc/net/route").read_text().splitlines()[1:], "and a network namespace"
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.pop("RAY_ADDRESS", None)
    os.environ.update(SETTINGS, HOME=scratch, RAY_TMPDIR=scratch)
    # Without this file, the head asks three clouds' metadata addresses which one it is on.
    Path(scratch, "ray_bootstrap_config.yaml").write_text("{}")


def main(scratch):
    isolate(scratch)
    import ray.cluster_utils  # isort: skip
    import psutil  # Ray brings it along

    here = Path.cwd()
    os.chdir(scratch)  # so that no relative path of the sweep's means anything to a worker
    cluster = ray.cluster_utils.Cluster(enable_token_auth=False)
    nodes = [cluster.add_node(**NODE) for _ in range(2)]
    raylets = [psutil.Process(node.all_processes["raylet"][0].process.pid) for node in nodes]

    def training(raylet):
        try:
            return [p for p in raylet.children() if "ray::run_job" in "".join(p.cmdline())]
        except psutil.Error:
            return []

    command = ["-m", "flybots", "sweep", "sweep.toml", "--output=ray", "--ray", cluster.address]
    sweep = subprocess.Popen([sys.executable, *command], cwd=here, stdout=subprocess.PIPE)
    sweep.stdout.readline()
    (here / "mine.toml").unlink()  # the sweep has read it, and no worker may need to

    killed, busy_nodes, listening = None, set(), set()
    while sweep.poll() is None:
        for index, raylet in enumerate(raylets):
            for worker in training(raylet):
                busy_nodes.add(index)
                if killed is None and any(here.glob("ray/runs/*/run.json")):
                    worker.kill()
                    killed = worker.pid
                    listening = {c.laddr.ip for c in psutil.net_connections() if not c.raddr}
        time.sleep(0.02)

    report = {"status": sweep.returncode, "killed": killed, "busy_nodes": len(busy_nodes)}
    (here / "report.json").write_text(json.dumps(report | {"listening": sorted(listening)}))
    cluster.shutdown()


if __name__ == "__main__":
    main(sys.argv[1])
