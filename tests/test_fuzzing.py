import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_a_damaged_file_of_any_kind_is_read_or_clearly_refused():
    command = [sys.executable, "-m", "tests.fuzzing", "8"]
    run = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr[-3_000:]
