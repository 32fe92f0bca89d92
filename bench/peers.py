"""Runs other simulators, each in an environment of its own under build/peers."""

import json
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

HERE = Path(__file__).absolute().parent
PEERS = {
    "crazyflow": ["crazyflow==0.4.0"],
    "l2f": ["l2f==2.0.18", "numpy"],
    "pybullet": ["pybullet==3.2.7", "numpy"],
    "pyflyt": ["PyFlyt==0.29.0"],
}


def python_for(simulator: str) -> str:
    if simulator == "flybots":
        return sys.executable
    folder = HERE.parent / "build" / "peers" / simulator
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS[simulator]], check=True)
    return str(python)


def run_job(python: str, script: str, job: dict[str, Any]) -> dict[str, Any]:
    """The script takes the job as JSON, and prints a line of JSON that begins with its speed."""
    command = [python, str(HERE / script), json.dumps(job)]
    with tempfile.TemporaryDirectory() as folder:  # MuJoCo writes a log wherever it runs
        output = subprocess.check_output(command, cwd=folder, text=True)
    return json.loads(next(line for line in output.splitlines() if line.startswith('{"speed"')))
