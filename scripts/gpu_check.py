"""Runs the CUDA tests and benchmarks in about 6 minutes, and prints each result as it comes."""

import os
import subprocess
import sys
import tempfile

import torch

from . import layer, networks
from .timing import print_machine

LIBRARY_TESTS = ("cuda_layer", "baselines")
COMPILATION_TIMEOUT = 240  # seconds


def check_gpu() -> int:
    """The tests run while the benchmarks compile, and end before the first timing."""
    if not torch.cuda.is_available():
        sys.exit("error: no CUDA device is available")
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")  # many processes compile at once
    device = torch.device("cuda")
    print_machine(device)
    command = [sys.executable, "-m", "pytest", "-q", "-m", "cuda", "-n", "3", "--tb=short"]
    command += ["tests/test_cuda.py", *(f"tests/library/test_{n}.py" for n in LIBRARY_TESTS)]
    with tempfile.TemporaryFile("w+") as log:
        timeout = ["timeout", str(COMPILATION_TIMEOUT)]
        tests = subprocess.Popen([*timeout, *command], stdout=log, stderr=subprocess.STDOUT)

        def print_test_results() -> None:
            tests.wait()
            log.seek(0)
            print(f"\n## Tests\n\n```\n{log.read()}```", flush=True)

        networks.benchmark_epochs(device, print_test_results, COMPILATION_TIMEOUT)
    layer.benchmark_layer(device)
    networks.benchmark_sampling(device)
    return tests.returncode


if __name__ == "__main__":
    sys.exit(check_gpu())
