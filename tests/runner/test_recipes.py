"""Optimizers, schedules, label smoothing, the training progress, and other libraries' networks."""

import copy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.optim.lr_scheduler import CosineAnnealingLR
from torch.testing import assert_close

import sd_repro
from helpers import RESULTS, SMOKE, expire_after, run_cli, run_cli_checked, write_config
from scripts.endurance import read_final_states
from sd_repro.experiments.cli.composition import compose_run_config, compose_study_options
from sd_repro.experiments.data.cache import Examples
from sd_repro.experiments.training.network import build_network
from sd_repro.experiments.training.schedules import build_schedule
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData
from spectral_dropout import DropConnect, SpectralDropout

EXAMPLES = Examples(
    torch.randn(16, 32, 32, 3, generator=torch.Generator().manual_seed(0)), torch.arange(16) % 10
)
DATA = TrainingData(EXAMPLES, EXAMPLES, 10)


class ProgressRecorder(nn.Dropout):
    def __init__(self, p):
        super().__init__(p)
        self.register_buffer("training_progress", torch.zeros(()))
        self.values = []

    def forward(self, x):
        if self.training:
            self.values.append(self.training_progress.item())
        return x


def build_sgd_with_fixed_biases(parameters, lr, nesterov):
    weights, biases = ([p for p in parameters if (p.ndim > 1) == flag] for flag in (True, False))
    return torch.optim.SGD([{"params": weights}, {"params": biases, "lr": 0}], lr)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("schedule=step", {0: 0.1, 4: 0.5, 9: 1, 659: 1, 660: 0.1, 889: 0.1, 890: 0.01}),
        ("schedule=cosine warmup_epochs=0", {0: 1, 500: 0.5, 750: (1 - 0.5**0.5) / 2}),
        ("schedule=constant", {4: 0.5, 999: 1}),
        (
            "schedule._target_=torch.optim.lr_scheduler.StepLR +schedule.step_size=30",
            {4: 0.5, 299: 1, 300: 0.1, 999: 0.001},
        ),
    ],
)
def test_schedules(overrides, expected):
    schedule = build_schedule(compose_run_config("epochs=100", *overrides.split()), 10)
    assert {step: schedule(step) for step in expected} == pytest.approx(expected)


def test_adamw_with_cosine_and_smoothing_equals_a_stock_loop():
    config = compose_run_config(
        "optimizer=adamw", "schedule=cosine", "label_smoothing=0.1", "warmup_epochs=0", "epochs=2",
        "batch_size=8", "regularizer=none", "optimizer.eps=1e-4", "weight_decay=0.5",
    )  # fmt: skip
    trainer = Trainer(config, DATA, ExecutionMode())
    model, images = copy.deepcopy(trainer.model), EXAMPLES.images.permute(0, 3, 1, 2)
    optimizer = torch.optim.AdamW(model.parameters(), 0.001, eps=1e-4, weight_decay=0.5)
    scheduler = CosineAnnealingLR(optimizer, 4)
    for epoch in range(2):
        trainer.train_epoch()
        for batch in torch.tensor(np.random.RandomState([0, epoch]).permutation(16)).split(8):
            optimizer.zero_grad()
            F.cross_entropy(
                model(images[batch]), EXAMPLES.labels[batch], label_smoothing=0.1
            ).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2)
            optimizer.step()
            scheduler.step()
    assert_close(trainer.model.state_dict(), model.state_dict())


def test_parameter_groups_keep_their_relative_rates():
    target = f"optimizer._target_={__name__}.build_sgd_with_fixed_biases"
    trainer = Trainer(compose_run_config(target), DATA, ExecutionMode())
    before = copy.deepcopy(trainer.model.conv1)
    trainer.train_epoch()
    assert torch.equal(trainer.model.conv1.bias, before.bias)
    assert not torch.equal(trainer.model.conv1.weight, before.weight)


@pytest.mark.parametrize("optimizer", ["adamw", "rmsprop"])
def test_optimizer_resumes_bit_identically_in_a_group(optimizer):
    write_config("mine/optimizer/rmsprop.yaml", "_target_: torch.optim.RMSprop\nmeta: {lr: 1.0e-4}")
    sweep = (*SMOKE, "-cd", "mine", "-m", f"optimizer={optimizer}", "batch_size=8", "seed=0,1")
    run_cli_checked("train", *sweep, "results_dir=uninterrupted")
    with expire_after(8):
        run_cli_checked("train", *sweep, "concurrent_runs=2")
    stderr = run_cli_checked("train", *sweep).stderr
    assert "resuming" in stderr and f"optimizer={optimizer}" in stderr
    assert read_final_states(RESULTS) == read_final_states("uninterrupted")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("+optimizer.rho=1", "rho"),
        ("+schedule.floor=1", "floor"),
        ("schedule._target_=torch.optim.lr_scheduler.ReduceLROnPlateau", "metrics"),
        ("label_smoothing=2", "from 0 to 1"),
        ("model=resnet18 position.at=[layer9]", "layer1, layer2"),
    ],
)
def test_dry_run_finds_a_bad_argument(overrides, message):
    result = run_cli("train", *SMOKE, "dry_run=true", *overrides.split())
    assert result.status == 2 and message in result.stderr


def test_study_with_adamw_takes_no_rate_that_was_tuned_for_sgd():
    options = compose_study_options(["optimizer=adamw"])
    assert options.default_choices is None and options.overrides == {"optimizer": "adamw"}
    assert options.builder.build_config("mnist", "lenet", "none").lr == 0.001


def test_regularizer_receives_the_training_progress():
    target = f"regularizer._target_={__name__}.ProgressRecorder"
    config = compose_run_config("regularizer=dropout", target, "epochs=2", "batch_size=8")
    trainer = Trainer(config, DATA, ExecutionMode())
    trainer.train_epoch()
    trainer.train_epoch()
    assert trainer.model.pool3.values == [0, 0.25, 0.5, 0.75]


def test_any_submodule_is_a_site():
    config = compose_run_config("model=resnet18", "position.at=['layer1.0.bn1']", "regularizer.p=0")
    model, x = build_network(config, 3, 10).eval(), torch.randn(2, 3, 32, 32)
    expected = build_network(compose_run_config("model=resnet18", "regularizer=none"), 3, 10).eval()
    expected.layer1[0].bn1 = nn.Sequential(expected.layer1[0].bn1, SpectralDropout(0).eval())
    assert_close(model(x), expected(x))
    config = compose_run_config("model=resnet18", "regularizer=dropconnect")
    assert isinstance(build_network(config, 3, 10).layer3[0].conv1, DropConnect)


@pytest.mark.parametrize(
    "config",
    [
        "_target_: torchvision.models.resnet18",
        "_target_: timm.create_model\nmodel_name: test_resnet",
    ],
)
def test_library_model_trains_on_grey_images_with_a_last_batch_of_one(config):
    write_config("mine/model/theirs.yaml", config + "\nmeta: {lr: 0.01, sites: {default: layer1}}")
    record = sd_repro.train(*SMOKE, "model=theirs", "batch_size=19", config_dirs=["mine"])
    assert record["history"][-1]["retained"] == pytest.approx(0.3, abs=0.01)
    assert record["provenance"]["code"] == "v1"
