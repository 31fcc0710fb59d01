"""Running bench/drill.py, and importing its modules."""

import json
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT
from support.mpi_runs import need_mpi

sys.path.append(str(ROOT / "bench"))


def drill_command(build, *args):
    need_mpi(build)
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    words = (sys.executable, ROOT / "bench/drill.py", "--headrace", build / "headrace", *args)
    return [str(word) for word in words]


def drill(build, kinds, *args):
    """One round of these faults, or of those among them that need no namespaces if it must."""
    from drill_faults import FAULTS
    from drill_hosts import why_no_namespaces

    if "--loopback" in args or why_no_namespaces():
        kinds = [kind for kind in kinds if not FAULTS[kind].needs_namespaces]
        args = (*args, "--loopback")
    command = drill_command(build, "--json", f"--faults={len(kinds)}", "--kinds", *kinds, *args)
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert sorted(result["kinds"]) == sorted(kinds)
    return result
