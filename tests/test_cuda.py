"""The fast paths on a GPU. `make gpu-check` runs these, and without a GPU they are skipped."""

import copy
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from helpers import read_run_files, run_cli_checked
from scripts.endurance import read_final_states
from sd_repro.experiments.cli.composer import Composer
from sd_repro.experiments.cli.composition import compose_run_config
from sd_repro.experiments.data.cache import Examples
from sd_repro.experiments.training.context import RunContext
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData

pytestmark = pytest.mark.cuda

EAGER, GRAPHS = ExecutionMode(), ExecutionMode(cuda_graphs=True)
# Three epochs, each of two full batches and a short one.
SHORT_RUN = ("profile=smoke", "epochs=3", "batch_size=8", "lr=0.003", "augment.flip=true")
USER_MODULE = """
from torch import nn
class Synchronizing(nn.Dropout):
    def forward(self, x):
        return super().forward(x) / (1 + x.mean().item())
class Counting(nn.Dropout):
    calls = 0
    def forward(self, x):
        self.calls += 1
        return super().forward(x) if self.calls > 100 else x
"""


@pytest.fixture(autouse=True)
def _deterministic_convolutions():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@pytest.fixture
def data():
    examples = Examples(torch.randn(20, 32, 32, 3).cuda(), torch.arange(20).cuda() % 10)
    torch.cuda.synchronize()
    return TrainingData(examples, examples, 10)


def train_to_end(config, data, mode, state=None):
    with RunContext(torch.device("cuda")).activate():
        trainer = Trainer(config, data, mode)
        if state:
            trainer.load_state_dict(state)
        while not trainer.has_ended:
            trainer.train_epoch()
        metrics = [[e.train_loss, e.eval_error, e.retained or 0.0] for e in trainer.history]
        return trainer.model.state_dict(), metrics


@pytest.mark.parametrize(
    "override",
    [f"regularizer={name}" for name in Composer().list_options("regularizer")]
    + ["model=nin", "model=resnet", "momentum=0", "regularizer.tau=0.3", "augment.crop=4"]
    + ["optimizer=adamw", "schedule=cosine", "label_smoothing=0.1", "model=resnet18"],
)
def test_graphs_are_bit_identical_to_eager_mode(override, data):
    config = compose_run_config(*SHORT_RUN, override)
    actual, expected = (train_to_end(config, data, mode) for mode in (GRAPHS, EAGER))
    assert_close(actual, expected, rtol=0, atol=0)


def test_resumed_run_is_bit_identical(data):
    config = compose_run_config(*SHORT_RUN, "epochs=6")
    with RunContext(torch.device("cuda")).activate():
        trainer = Trainer(config, data, GRAPHS)
        for _ in range(5):
            list(trainer.advance())
        state = copy.deepcopy(trainer.state_dict())
        torch.cuda.synchronize()
    actual, expected = (train_to_end(config, data, GRAPHS, each) for each in (state, None))
    assert_close(actual, expected, rtol=0, atol=0)


def test_run_in_a_group_is_bit_identical_to_the_run_alone():
    sweep = ("-m", "regularizer=dropout,spectral", "seed=0,1,2", *SHORT_RUN, "epochs=8")
    run_cli_checked("train", *sweep, "results_dir=alone", "concurrent_runs=1")
    run_cli_checked("train", *sweep, "concurrent_runs=4")
    assert all(run["provenance"]["cuda_graphs"] for run in read_run_files())
    assert read_final_states("results/local") == read_final_states("alone")


@pytest.mark.parametrize(
    ("name", "reason"), [("Synchronizing", "synchroniz"), ("Counting", "calls")]
)
def test_module_that_a_graph_cannot_replay_trains_eagerly(name, reason):
    Path("unreplayable.py").write_text(USER_MODULE)
    overrides = "regularizer=dropout", f"regularizer._target_=unreplayable.{name}"
    stderr = run_cli_checked("train", *SHORT_RUN, *overrides).stderr
    assert "cuda_graphs is off" in stderr and reason in stderr
    run_cli_checked("train", *SHORT_RUN, "results_dir=next")
    assert not read_run_files()[0]["provenance"]["cuda_graphs"]
    assert read_run_files("next")[0]["provenance"]["cuda_graphs"]


def test_fastest_mode_passes_verification_and_learns():
    overrides = "dataset=mnist5k", "epochs=5", "split=val", "compile=true", "position=early"
    run_cli_checked("train", "-m", "regularizer=dropconnect,spectral", *overrides)
    for record in read_run_files():
        provenance = record["provenance"]
        assert record["val_error"] < 10 and provenance["precision"] == "bfloat16"
        assert provenance["compiled"] and provenance["cuda_graphs"]


def test_measurements_run_on_the_gpu():
    overrides = "profile=smoke", "model=lenet", "seeds=0", "choices=none"
    run_cli_checked("reproduce", "-m", "study=figure4,figure8,overhead", *overrides)
    assert len(list(Path("results/local/measurements").iterdir())) == 4


@pytest.mark.parametrize("launcher", ["joblib", "local"])
def test_launcher_uses_the_gpu(launcher):
    overrides = "profile=smoke", f"launcher={launcher}", "jobs_per_gpu=2"
    run_cli_checked("train", "-m", "seed=0,1", *overrides)
    assert [run["provenance"]["device"][:4] for run in read_run_files()] == ["cuda"] * 2
