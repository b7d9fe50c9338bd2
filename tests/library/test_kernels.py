"""The Triton kernels without a GPU: interpreted, and compiled for an H100."""

import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from spectral_dropout import SpectralDropout, fused, transforms

triton = pytest.importorskip("triton")


def test_cuda_tests_pass_in_the_interpreter(pytestconfig):
    path = Path(__file__).with_name("test_cuda_layer.py")
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-m", "not cuda", path]
    environment = os.environ | {"TRITON_INTERPRET": "1"}
    subprocess.run(command, env=environment, cwd=pytestconfig.rootpath, check=True)


@pytest.fixture
def compiled_kernels(monkeypatch):
    """Turn each launch on CPU tensors into a compilation for sm_90, and collect the results."""
    from spectral_dropout import triton_backend

    driver = SimpleNamespace(
        get_current_device=lambda: "sm_90",
        get_current_stream=lambda device: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", 90, 32),
    )
    kernels, run = set(), triton.JITFunction.run

    def compile_only(*arguments, **options):
        kernels.add(run(*arguments, **options | {"warmup": True}))

    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    monkeypatch.setattr(fused, "get_device_backend", lambda device: triton_backend)
    monkeypatch.setattr(transforms, "MAX_DENSE_ON_CPU", transforms.MAX_DENSE_ON_GPU)
    return kernels


def run_both_passes(batch_size, channels, side, **options):
    x = torch.empty(batch_size, side, side, channels, dtype=torch.bfloat16, requires_grad=True)
    SpectralDropout(**options)(x.movedim(-1, 1)).sum().backward()


@pytest.mark.parametrize(("channels", "side"), [(64, 4), (192, 13)])
def test_kernels_fit_in_registers_and_shared_memory(channels, side, compiled_kernels, tmp_path):
    for threshold in ("tau", "eta"):
        run_both_passes(2, channels, side, **{threshold: 0.3})
    assert len(compiled_kernels) == 5
    for kernel in compiled_kernels:
        (cubin := tmp_path / "kernel.cubin").write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin]
        assert re.findall(r"STACK:(\d+)", subprocess.check_output(command, text=True)) == ["0"]
        assert kernel.metadata.shared <= 48 * 1024


def test_hyperparameters_and_batch_size_compile_no_new_kernel(compiled_kernels):
    thresholds = [{"tau": tau} for tau in (0, 1, 16, 0.3)]
    thresholds += [{"eta": kept_count / 1024} for kept_count in (1, 16, 307, 1023)]
    for threshold in thresholds:
        for batch_size, p in enumerate([0, 2**-24, 0.2, 0.5, 1], start=1):
            for gradient in ("masked", "straight_through"):
                run_both_passes(batch_size, 64, 4, p=p, gradient=gradient, **threshold)
    assert len(compiled_kernels) == 5
