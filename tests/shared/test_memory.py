import platform
import subprocess
import sys

import pytest

PROGRAM = """
import psutil
from burnfed.shared.memory import return_free_memory, tune_memory

def resident_mb():
    return psutil.Process().memory_info().rss // 2**20

tune_memory()
before = resident_mb()
large, later = b"x" * 2**27, b"x" * 2**20
del large
kept = resident_mb()
return_free_memory()
print(kept - before, resident_mb() - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")
def test_freed_memory_is_kept_for_the_next_array_until_the_process_is_idle():
    kept_mb, idle_mb = map(int, subprocess.check_output([sys.executable, "-c", PROGRAM]).split())
    assert kept_mb > 120 > 10 > idle_mb
