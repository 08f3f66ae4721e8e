import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["OMP_NUM_THREADS"] = "1"  # trainings agree bit for bit only at the same number of threads
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real flights."""
    folder = Path(os.environ.get("DINSIO_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no real flights: set DINSIO_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def command():
    """The path of the installed `dinsio` command."""
    return Path(sys.executable).with_name("dinsio")


@pytest.fixture(scope="session")
def dinsio(command):
    """Run the command as a user would, and check whether it succeeded."""

    def run(*arguments, ok=True, **options):
        result = subprocess.run([command, *map(str, arguments)], capture_output=True, text=True, **options)
        assert (result.returncode == 0) == ok, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
