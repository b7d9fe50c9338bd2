"""The networks and the training loop, against closed forms and a stock loop."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

from sd_repro.experiments.cli.composer import Composer
from sd_repro.experiments.cli.composition import compose_run_config
from sd_repro.experiments.config.schema import Augmentation
from sd_repro.experiments.data.cache import Examples
from sd_repro.experiments.measurements.sampling import compute_scores
from sd_repro.experiments.regularizers import NoTestThreshold, NoTransform, RandomBasis
from sd_repro.experiments.storage.records import DataInfo, is_at_chance
from sd_repro.experiments.training.batches import BatchSampler
from sd_repro.experiments.training.network import build_network
from sd_repro.experiments.training.trainer import ExecutionMode, Trainer, TrainingData
from sd_repro.models.lenet import WholeMapConv
from spectral_dropout import DropConnect, SpectralDropout

DEFAULT_CONFIG = compose_run_config()


def build(*overrides, channels=3):
    return build_network(compose_run_config(*overrides), channels, 10)


def list_module_names(model, module_type):
    return [name for name, module in model.named_modules() if isinstance(module, module_type)]


@pytest.mark.parametrize(
    ("name", "channels", "count"),
    [
        ("lenet", 1, 441_100),
        ("lenet", 3, 145_578),
        ("nin", 3, 966_986),
        ("resnet164", 3, 1_703_258),
    ],
)
def test_parameter_counts(name, channels, count):
    model = build(f"model={name}", "profile=smoke", channels=channels)
    assert sum(parameter.numel() for parameter in model.parameters()) == count


def test_whole_map_convolution_is_a_convolution():
    layer, x = WholeMapConv(5, 7, 4), torch.randn(3, 5, 4, 4)
    assert_close(layer(x), F.conv2d(x, layer.weight, layer.bias))


@pytest.mark.parametrize("regularizer", Composer().list_options("regularizer"))
def test_every_regularizer_starts_from_the_same_weights_and_acts(regularizer):
    baseline, model = build("regularizer=none"), build(f"regularizer={regularizer}")
    x = torch.randn(8, 3, 32, 32)
    assert all(map(torch.equal, model.parameters(), baseline.parameters()))
    assert torch.equal(model(x), baseline(x)) == (regularizer == "none")


def test_default_sites():
    assert list_module_names(build(), SpectralDropout) == ["pool3"]
    assert list_module_names(build("regularizer=dropconnect"), DropConnect) == ["conv4"]
    nin = build("model=nin", "regularizer=dropconnect")
    assert list_module_names(nin, DropConnect) == ["conv4", "conv7"]
    nin = build("model=nin", "regularizer=spectral_and_dropout")
    assert list_module_names(nin, (SpectralDropout, nn.Dropout)) == ["pool1", "pool2.0", "pool2.1"]
    resnet = build("model=resnet", "model.depth=29")
    assert list_module_names(resnet, SpectralDropout) == ["stage3.last.relu1"]
    assert resnet.stage3.last.relu1.eta == 0.4


def test_controls():
    x = torch.randn(4, 20, 2, 2)
    assert_close(NoTransform(tau=0.5).eval()(x), F.hardshrink(x, 0.5))
    assert_close(RandomBasis(0, eta=1)(x), x)
    assert not torch.allclose(RandomBasis().eval()(x), SpectralDropout().eval()(x), atol=0.1)
    assert torch.equal(NoTestThreshold().eval()(x), x)
    assert torch.equal(NoTestThreshold(0)(x), SpectralDropout(0)(x))


@given(st.integers(1, 30), st.integers(1, 40), st.booleans(), st.integers(0, 2))
def test_an_epoch_serves_each_image_once_with_its_label(image_count, batch_size, flip, crop):
    labels = torch.arange(image_count)
    examples = Examples(labels.view(-1, 1, 1, 1).expand(-1, 5, 5, 1).half(), labels)
    config = replace(DEFAULT_CONFIG, batch_size=batch_size, augment=Augmentation(flip, crop))
    sampler, served = BatchSampler(examples, config), []
    sampler.shuffle(3)
    for index, batch in enumerate(labels.split(batch_size)):
        images, batch_labels = sampler.gather_batch(torch.tensor([index]), len(batch))
        assert images[:, 0, 2, 2].tolist() == batch_labels.tolist()
        served += batch_labels.tolist()
    assert sorted(served) == labels.tolist()


@pytest.mark.parametrize(("max_norm", "momentum"), [(None, 0.9), (2, 0.9), (1000, 0)])
def test_loop_equals_a_stock_loop(max_norm, momentum):
    config = compose_run_config("regularizer=none", "epochs=3", "batch_size=8", "lr=0.01")
    config = replace(config, max_grad_norm=max_norm, momentum=momentum, lr_drops=())
    examples = Examples(torch.randn(17, 32, 32, 3), torch.arange(17) % 10)
    images = examples.images.permute(0, 3, 1, 2)
    trainer = Trainer(config, TrainingData(examples, examples, 10), ExecutionMode())
    model = copy.deepcopy(trainer.model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum, weight_decay=5e-4)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / 3, total_iters=2)
    for epoch in range(3):
        trainer.train_epoch()
        total = 0
        for batch in torch.tensor(np.random.RandomState([0, epoch]).permutation(17)).split(8):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images[batch]), examples.labels[batch])
            (loss * len(batch) / 8 if max_norm else loss).backward()
            nn.utils.clip_grad_norm_(model.parameters(), max_norm or torch.inf)
            optimizer.step()
            scheduler.step()
            total += loss.item() * len(batch)
    assert_close(trainer.model.state_dict(), model.state_dict())
    error = 100 * (model(images).argmax(1) != examples.labels).float().mean()
    assert trainer.history[-1].eval_error == pytest.approx(error)
    assert trainer.history[-1].train_loss == pytest.approx(total / 17, rel=1e-5)


@pytest.mark.parametrize(
    ("error", "class_count", "majority", "expected"),
    [
        (90.0, 10, None, True),
        (88.65, 10, None, True),  # always answering 1 on MNIST, in a record of format 1
        (80.4, 10, 0.196, True),
        (80.0, 10, 0.1, False),
        (49.0, 2, 0.5, True),
        (98.0, 1000, 0.001, False),
    ],
)
def test_chance_level(error, class_count, majority, expected):
    data = DataInfo("", 1, 1, 1, ("",) * class_count, None, (), majority)
    assert is_at_chance(error, data) == expected


def test_scores_equal_closed_forms():
    probabilities = torch.tensor([[0.9, 0.1], [0.9, 0.1], [0.25, 0.75]])
    expected = {
        "error": 100 / 3,
        "nll": -np.log(0.9 * 0.1 * 0.75) / 3,
        "brier": (0.02 + 1.62 + 0.125) / 3,
        "ece": 100 * (2 * 0.4 + 0.25) / 3,
    }
    scores = compute_scores(probabilities, torch.tensor([0, 1, 1]))
    assert vars(scores) == pytest.approx(expected, rel=1e-5)


def test_flips_and_crops_equal_slices_of_the_padded_image():
    images = torch.randn(60, 32, 32, 3)
    config = replace(DEFAULT_CONFIG, augment=Augmentation(flip=True, crop=2))
    sampler = BatchSampler(Examples(images, torch.arange(60)), config)
    sampler.shuffle(0)
    batch, labels = sampler.gather_batch(torch.tensor([0]), 60)
    variants = []
    for image, label in zip(batch.permute(0, 2, 3, 1).numpy(), labels, strict=True):
        padded = np.pad(images[label], ((2, 2), (2, 2), (0, 0)))
        variants += [
            (step, top, left)
            for step in (1, -1)
            for top, left in np.ndindex(5, 5)
            if np.array_equal(padded[:, ::step][top : top + 32, left : left + 32], image)
        ]
    assert len(variants) == 60
    assert [set(each) for each in zip(*variants, strict=True)] == [{1, -1}, *[set(range(5))] * 2]
