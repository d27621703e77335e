"""Seconds from launching `motion` to its first tracked frame, beside importing torch.

python benchmarks/startup.py VIDEO
"""

import subprocess
import sys
import time

# The command as users run it, but for a listener that leaves when tracking has begun.
UNTIL_TRACKING = """
import os, sys
from remove_diffusers import progress
from remove_diffusers.cli import commands
with progress.listening(lambda task, done, total: done and os._exit(0)):
    commands(["motion", sys.argv[1], "--out", "never-written.npz"])
"""
PROGRAMS = {
    "import torch": "import os, torch; os._exit(0)",
    "first frame tracked": UNTIL_TRACKING,
    "--help": "from remove_diffusers.cli import main; main(['--help'])",
}

if __name__ == "__main__":
    seconds: dict[str, list[float]] = {name: [] for name in PROGRAMS}
    for _ in range(5):
        for name, program in PROGRAMS.items():
            start = time.perf_counter()
            command = [sys.executable, "-c", program, sys.argv[1]]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds[name].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(f"{name:20} {min(times):.2f} s  {min(times) / min(seconds['import torch']):.2f}x")
