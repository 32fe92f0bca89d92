"""What pictures cost as whole commands, start-up included. Run: python bench/pictures.py"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

COMMANDS = [
    "play race --gif a.gif --seconds 1",
    "play race --gif a.gif --seconds 10",
    "play race --gif a.gif --seconds 10 --view overview",
    "play race --gif a.gif --seconds 10 --policy cascaded --sensing pixels",
    "play race --record a.mp4 --seconds 10",
    "play race --html a.html --seconds 1",
    "play race --html a.html",
    "play race --html a.html --episodes 50",
    "evaluate race --track train --episodes 5 --plot",
]
RSS_BYTES = 1 if sys.platform == "darwin" else 1024


def measure(command: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        words = [sys.executable, "-m", "flybots", *command.split()]
        process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
        _, process.returncode, used = os.wait4(process.pid, 0)
        if process.returncode:
            raise SystemExit(f"flybots {command} failed")
        written = sum(path.stat().st_size for path in Path(folder).rglob("*.*"))
    seconds, memory = used.ru_utime + used.ru_stime, used.ru_maxrss * RSS_BYTES
    return f"| `{command}` | {seconds:.1f} | {memory / 1e6:.0f} | {written / 1e6:.1f} |"


if __name__ == "__main__":
    print("| `flybots ...` | CPU time, s | peak memory, MB | written, MB |\n|---|--:|--:|--:|")
    for command in COMMANDS:
        print(measure(command), flush=True)
