"""Compiled regions, and the check that rejects a fast path with a planted fault."""

import random
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from helpers import SMOKE, read_run_files, run_cli_checked
from scripts.endurance import read_final_states
from sd_repro.experiments.cli.composition import compose_run_config, compose_runtime_options
from sd_repro.experiments.config.tasks import Task
from sd_repro.experiments.data.cache import Examples
from sd_repro.experiments.execution.defaults import resolve_mode
from sd_repro.experiments.training import regions, trainer
from sd_repro.experiments.training.convolutions import run_conv_pool_relu, run_padded_conv
from sd_repro.experiments.training.fourier import run_fourier_conv
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData
from sd_repro.experiments.training.verification import run_probe, verify_mode

COMPILED, GRAPHS = ExecutionMode(compiled=True), ExecutionMode(cuda_graphs=True)
EXAMPLES = Examples(
    torch.randn(16, 32, 32, 3, generator=torch.Generator().manual_seed(0)), torch.arange(16) % 10
)
DATA = TrainingData(EXAMPLES, EXAMPLES, 10)


class Counting(nn.Dropout):
    calls = 0

    def forward(self, x):
        self.calls += 1
        return x


class RarelyZero(nn.Dropout):
    def forward(self, x):
        return x * (random.random() > 1e-9)


class Wrapper(nn.Module):
    """A network that is no nn.Sequential."""

    def __init__(self, channels, classes):
        super().__init__()
        self.conv, self.pool3 = nn.Conv2d(channels, 16, 8, 8), nn.Identity()
        self.linear = nn.Linear(256, classes)

    def forward(self, x):
        return self.linear(self.pool3(self.conv(x)).flatten(1))


class FaithfulGraphs:
    def run(self, key, work):
        work()


class FrozenMaskGraphs:
    def run(self, key, work):
        with torch.random.fork_rng([]):
            work()


class FailingGraphs:
    def run(self, key, work):
        raise RuntimeError("called a synchronizing CUDA operation")


def compose_config(*overrides):
    return compose_run_config("profile=smoke", "batch_size=8", *overrides)


def assert_same_function(outputs, inputs):
    gradient = torch.randn_like(outputs[1])
    assert_close(*outputs)
    assert_close(*(torch.autograd.grad(output, inputs, gradient) for output in outputs))


@pytest.fixture
def compiled_graphs(monkeypatch):
    """Traces the forward and backward pass as torch.compile does, without generating code."""
    torch.compiler.reset()
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    regions.compile_run_layers.cache_clear()
    yield graphs
    regions.compile_run_layers.cache_clear()


@pytest.mark.parametrize("channels", [1, 3, 20])
def test_rewritten_convolutions_equal_the_originals(channels):
    conv = nn.Conv2d(channels, 6, 5, padding=2).double()
    x = torch.randn(2, channels, 8, 6, dtype=torch.float64, requires_grad=True)
    pairs = [
        (run_conv_pool_relu(conv, x), F.max_pool2d(conv(x), 2).relu()),
        (run_padded_conv(conv, x), conv(x)),
    ]
    for outputs in pairs:
        assert_same_function(outputs, [x, *conv.parameters()])


@given(st.sampled_from([3, 5]), st.integers(1, 9), st.integers(1, 9), st.integers(1, 4))
def test_fourier_convolution_equals_the_direct_one(kernel_size, height, width, channels):
    conv = nn.Conv2d(channels, 3, kernel_size, padding=kernel_size // 2).double()
    x = torch.randn(32, channels, height, width, dtype=torch.float64, requires_grad=True)
    assert_same_function([run_fourier_conv(conv, x), conv(x)], [x, *conv.parameters()])


@pytest.mark.parametrize(
    "model", ["model=lenet", "model=resnet", f"model._target_={__name__}.Wrapper"]
)
def test_compiled_gradients_equal_eager_ones(model, compiled_graphs):
    config = compose_config(model)
    actual, expected = (run_probe(config, DATA, mode) for mode in (COMPILED, ExecutionMode()))
    assert compiled_graphs
    assert_close(actual.gradients, expected.gradients, rtol=1e-3, atol=1e-4)


def test_no_regularizer_or_setting_recompiles(compiled_graphs):
    Trainer(compose_config("regularizer=none"), DATA, COMPILED).train_epoch()
    count = len(compiled_graphs)
    for overrides in (["regularizer.p=0.1", "position=early"], ["regularizer=dropout", "lr=0.01"]):
        Trainer(compose_config(*overrides), DATA, COMPILED).train_epoch()
    assert len(compiled_graphs) == count == 5


def test_compiled_bfloat16_has_the_gradient_of_eager_mode(compiled_graphs):
    config = compose_config(f"model._target_={__name__}.Wrapper")
    actual, expected = (run_probe(config, DATA, ExecutionMode(True, on)) for on in (True, False))
    assert compiled_graphs
    assert_close(actual.gradients, expected.gradients, rtol=0, atol=1e-6)


def test_compilation_that_loses_a_gradient_is_rejected(monkeypatch, capsys):
    def run_faulty_layers(layers, x, bfloat16):
        return regions.run_layers(layers, x.detach() + 0 * x, bfloat16)

    monkeypatch.setattr(regions, "compile_run_layers", lambda: run_faulty_layers)
    stderr = run_cli_checked("train", *SMOKE, "compile=true").stderr
    assert "compile is off for lenet with spectral: the gradient of conv1.weight" in stderr
    run_cli_checked("train", *SMOKE, "results_dir=eager")
    assert read_final_states("results/local") == read_final_states("eager")
    assert not read_run_files()[0]["provenance"]["compiled"]


@pytest.mark.parametrize(
    ("runner", "target", "reason"),
    [
        (FaithfulGraphs, "torch.nn.Dropout", None),
        (FrozenMaskGraphs, "torch.nn.Dropout", "differs"),
        (FailingGraphs, "torch.nn.Dropout", "synchronizing"),
        (FaithfulGraphs, f"{__name__}.RarelyZero", "Python's or NumPy's generator"),
    ],
)
def test_faulty_graphs_are_rejected(runner, target, reason, monkeypatch, caplog):
    monkeypatch.setattr(trainer, "CudaGraphRunner", runner)
    config = compose_config("regularizer=dropout", f"regularizer._target_={target}")
    assert verify_mode(config, DATA, GRAPHS).cuda_graphs == (reason is None)
    assert [reason in message for message in caplog.messages] == ([True] if reason else [])


def test_counter_that_a_replay_skips_is_rejected(monkeypatch, caplog):
    class PythonSkippingGraphs:
        def run(self, key, work):
            with monkeypatch.context() as patch:
                patch.setattr(Counting, "forward", lambda self, x: x)
                work()

    monkeypatch.setattr(trainer, "CudaGraphRunner", PythonSkippingGraphs)
    config = compose_config("regularizer=dropout", f"regularizer._target_={__name__}.Counting")
    assert not verify_mode(config, DATA, GRAPHS).cuda_graphs and "pool3.calls" in caplog.text


def test_steps_in_graph_sized_chunks_equal_single_steps(monkeypatch):
    monkeypatch.setattr(trainer, "CudaGraphRunner", FaithfulGraphs)
    monkeypatch.setattr(trainer, "STEPS_PER_GRAPH", 2)
    weights = []
    for mode in (GRAPHS, ExecutionMode()):
        each = Trainer(compose_config("batch_size=3"), DATA, mode)
        each.train_epoch()
        weights.append(each.model.state_dict())
    assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("device", "run_count", "expected"),
    [
        ("cpu", 100, ExecutionMode()),
        ("cuda", 1, ExecutionMode(bfloat16=True, cuda_graphs=True)),
        ("cuda", 12, ExecutionMode(bfloat16=True, compiled=True, cuda_graphs=True)),
    ],
)
def test_default_mode(device, run_count, expected):
    tasks = [Task(compose_run_config())] * run_count
    assert resolve_mode(compose_runtime_options(), torch.device(device), tasks) == expected
