import json
import math
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from dinsio.benchmarks.latency import Latency


def test_the_rivals_have_their_published_sizes():
    pytest.importorskip("onnx")
    from dinsio.benchmarks.rival_networks import airio, plain_tcn

    def parameters(model):
        return sum(math.prod(each.dims) for each in model.graph.initializer if each.data_type == each.FLOAT)

    folded_batch_norm, unit_instance_norm = 512, 64
    assert parameters(airio()) + folded_batch_norm == 354_278
    assert parameters(plain_tcn()) - unit_instance_norm == 7 * 256 + 4 * (3 * 256 + 3) * 256 + 257 * 3


def test_the_command_compares_and_writes_a_histogram(dinsio, tmp_path):
    pytest.importorskip("onnx")
    result = dinsio("bench", "latency", "--seconds", 0.5, "--json", "--histogram", tmp_path / "histogram.html")
    figures = json.loads(result.stdout)
    for rival in ("plain_tcn", "airio"):
        assert figures["rivals"][rival]["ratio"] == figures["rivals"][rival]["median_us"] / figures["step_us"]
    assert 0 < figures["paced"]["p50_us"] <= figures["paced"]["p99_us"] <= figures["paced"]["max_us"]
    assert "plain_tcn" in (tmp_path / "histogram.html").read_text()


def test_our_own_step_is_timed_without_onnx():
    code = "import sys; sys.modules.update(onnx=None); from dinsio.cli.main import main; main()"
    output = subprocess.check_output([sys.executable, "-c", code, "bench", "latency", "--seconds", "0.5"], text=True)
    assert 'pip install ".[bench]"' in output
    assert output.splitlines()[-1].startswith("This board")


def test_the_verdict_counts_the_scheduler_as_well_as_the_step():
    quick = np.full(1000, 100.0)
    latency = Latency(quick, quick, quick, paced_finish=2 * quick, rivals={}, paced_rivals={}, rivals_skipped=None)
    assert (latency.figures()["holds_200_hz"], latency.figures()["margin"]) == (True, 50)
    assert not replace(latency, paced_finish=np.linspace(200, 5200, 1000)).figures()["holds_200_hz"]
    assert not replace(latency, paced_steps=60 * quick).figures()["holds_200_hz"]
