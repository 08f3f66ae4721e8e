import shutil
import subprocess
from pathlib import Path

import pytest
from dinsio.cli.run import run

UNIT = (Path(__file__).parents[1] / "deploy" / "dinsio@.service").read_text()


def test_the_unit_starts_a_valid_run_with_a_folder_of_its_own():
    arguments = UNIT.partition("bin/dinsio run ")[2].partition("$DINSIO_OPTIONS")[0].split()
    options = run.make_context("run", arguments).params
    assert (options["address"], options["out"]) == ("/dev/%I", None)


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="no systemd")
def test_systemd_accepts_the_unit(command, tmp_path):
    (unit := tmp_path / "dinsio@ttyTHS1.service").write_text(UNIT.replace("/opt/dinsio/bin/dinsio", str(command)))
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "dinsio@" not in result.stderr  # it only warns of a key that it does not know
