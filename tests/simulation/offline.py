"""Ray looks for a route to the internet as it starts, so it only ever runs where there is none."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# With process ids of its own, the namespace also takes whatever was started in it when it ends.
_ISOLATED = "unshare --map-root-user --net --pid --fork --kill-child --mount-proc sh -ec"
_LOOPBACK_UP = "ip link set lo up"


def can_go_offline():
    command = [*_ISOLATED.split(), _LOOPBACK_UP]
    return bool(shutil.which("unshare")) and not subprocess.run(command, check=False).returncode


def run_offline(script, *arguments):
    """Run a shell script with loopback as its only network, and return what it printed."""
    # Short, since Ray puts sockets there.
    with tempfile.TemporaryDirectory() as folder:
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        variables = os.environ | {"PATH": path, "RAY_TMPDIR": folder, "FLWR_HOME": folder}
        command = [*_ISOLATED.split(), f"{_LOOPBACK_UP}\n{script}", "sh", *arguments]
        done = subprocess.run(
            command, env=variables, capture_output=True, text=True, timeout=1800, check=False
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
