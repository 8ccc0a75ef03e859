"""The peak memory of a call, in a process of its own. Linux only."""

import pickle
import re
import subprocess
import sys
from pathlib import Path


def peak_megabytes(call):
    """Return the most that a fresh Python holds as it runs `call`, imports and arguments included.

    Unpickling imports the function's module, so keep other libraries out of that.
    """
    command, root = [sys.executable, "-m", __name__], Path(__file__).parents[1]
    return float(subprocess.check_output(command, input=pickle.dumps(call), cwd=root).split()[-1])


if __name__ == "__main__":
    pickle.load(sys.stdin.buffer)()
    # Unlike `ru_maxrss`, this does not inherit the parent's peak.
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(int(kibibytes) * 1024 / 1e6)
