import gc
import itertools
from collections import UserDict
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torchvision.models as zoo
from scipy import fft, special, stats
from torch import nn
from torchvision import ops

from spectral_dropout import (
    ClassicDropout,
    DropConnect,
    SpectralDropout,
    insert_after,
    mc_predict,
    spectrum,
)
from spectral_dropout.stochastic import sampling


def build_network(middle):
    return nn.Sequential(
        nn.Conv2d(2, 6, 1), nn.BatchNorm2d(6), middle, nn.Flatten(), nn.Linear(96, 3)
    )


@pytest.fixture
def x():
    return torch.randn(5, 2, 4, 4)


def test_statistics_equal_those_of_the_stored_passes(x):
    model, passes = build_network(SpectralDropout(0.5)), []
    model[-1].register_forward_hook(lambda module, args, out: passes.append(out.double().numpy()))
    actual = mc_predict(model, x, samples=51)
    probabilities = special.softmax(np.array(passes), axis=2)
    mean = probabilities.mean(0)
    votes = np.eye(3)[probabilities.argmax(2)].sum(0)
    expected = [
        mean,
        [np.trace(np.cov(p.T, bias=True)) for p in probabilities.transpose(1, 0, 2)],
        (votes + mean).argmax(1),
        stats.entropy(mean, axis=1),
        stats.entropy(mean, axis=1) - stats.entropy(probabilities, axis=2).mean(0),
    ]
    assert len(passes) == 51
    for actual_field, expected_field in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_field, expected_field, atol=1e-5)


@pytest.mark.parametrize(
    "middle",
    [SpectralDropout(), ClassicDropout(), DropConnect(nn.Conv2d(6, 6, 1)), nn.Dropout(inplace=True),
     nn.Dropout2d(), nn.AlphaDropout(), ops.DropBlock2d(0.3, 3), ops.StochasticDepth(0.5, "row")],
)  # fmt: skip
def test_only_stochastic_layers_sample_and_modes_are_restored(middle, x):
    model = build_network(middle).train()
    model[0].eval()
    modes, state = [m.training for m in model.modules()], model[1].running_mean.clone()
    assert (mc_predict(model, x, samples=30).variance > 0).all()
    with pytest.raises(RuntimeError):
        mc_predict(model, x[:, :1])
    assert [m.training for m in model.modules()] == modes
    assert torch.equal(model[1].running_mean, state)


def test_batched_passes_are_independent():
    logits, p, samples = torch.tensor([[2.0, 0], [0, -1]]), 0.3, 4001
    actual = mc_predict(nn.Sequential(nn.Dropout(p), nn.Identity()), logits, samples)
    kept = (logits / (1 - p)).softmax(1)[:, 0]  # a dropped logit leaves 0.5
    fraction = (actual.mean[:, 0] - 0.5) / (kept - 0.5)
    torch.testing.assert_close(fraction, torch.full((2,), 1 - p), atol=0.02, rtol=0)
    torch.testing.assert_close(fraction * samples, (fraction * samples).round(), atol=0.02, rtol=0)
    torch.testing.assert_close(actual.variance, 2 * fraction * (1 - fraction) * (kept - 0.5) ** 2)


def test_an_empty_batch(x):
    assert mc_predict(build_network(SpectralDropout()), x[:0]).mean.shape == (0, 3)


def run_whole_passes(model, x, count):
    with sampling(model):
        return torch.stack([model(x) for _ in range(count)])


@pytest.mark.parametrize(
    ("build", "site", "prefix_convolutions"),
    [(lambda: zoo.resnet18(num_classes=4), "layer3.0.relu", 11),
     (lambda: zoo.squeezenet1_1(num_classes=4), "features.4", 7)],
)  # fmt: skip
def test_prefix_runs_once_and_changes_no_result(build, site, prefix_convolutions, monkeypatch):
    model, x = build(), torch.randn(2, 3, 32, 32)
    insert_after(model, site, SpectralDropout())
    attributes = [set(vars(module)) for module in model.modules()]
    monkeypatch.setattr(nn.functional, "conv2d", convolution := Mock(wraps=nn.functional.conv2d))
    torch.manual_seed(1)
    expected = run_whole_passes(model, x, 4).softmax(2).mean(0)
    expected_call_count = convolution.call_count - 3 * prefix_convolutions
    convolution.reset_mock()
    torch.manual_seed(1)
    torch.testing.assert_close(mc_predict(model, x, samples=4).mean, expected)
    assert convolution.call_count == expected_call_count
    assert [set(vars(module)) for module in model.modules()] == attributes


class InPlaceNetwork(nn.Module):
    """Changes tensors in place, shares a module, and has noise that torch's generator misses."""

    def __init__(self):
        super().__init__()
        self.linear, self.relu, self.drop = nn.Linear(3, 3), nn.ReLU(inplace=True), nn.Dropout()
        self.offsets = itertools.cycle([0, 1, 2])

    def forward(self, x):
        hidden = self.linear(x).sub_(0.1)
        self.relu(hidden)
        return self.linear(self.drop(self.linear(hidden + next(self.offsets))))


def test_prefix_reuse_is_safe_with_in_place_operations_and_changing_inputs():
    model, x = InPlaceNetwork(), torch.randn(8, 3)
    torch.manual_seed(1)
    expected = run_whole_passes(model, x, 6)
    torch.manual_seed(1)
    actual = mc_predict(model, x, samples=6, output="values")
    torch.testing.assert_close(tuple(actual), (expected.mean(0), expected.var(0, correction=0)))


class WrappedOutput(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.drop, self.wrap = nn.Dropout(), wrap

    def forward(self, logits, offset=0):
        if isinstance(logits, dict):
            logits = logits["nested"]
        return self.wrap(self.drop(logits) + offset)


def predict_seeded(*args, **kwargs):
    torch.manual_seed(1)
    return mc_predict(*args, samples=7, **kwargs)


@pytest.mark.parametrize(
    ("wrap", "options"),
    [(lambda y: {"loss": y.sum(), "logits": y}, {}), (lambda y: {"aux": -y, "out": y}, {}),
     (lambda y: {"scores": y}, {}), (lambda y: (y, None), {}),
     (lambda y: (None, y), {"select": lambda result: result[1]}),
     (lambda y: y.softmax(1), {"output": "probabilities"}), (lambda y: y.log_softmax(1), {})],
)  # fmt: skip
def test_structured_inputs_and_outputs_give_the_plain_result(wrap, options):
    logits = torch.randn(5, 3)
    expected = predict_seeded(WrappedOutput(lambda y: y), logits)
    for x in (logits, UserDict(offset=0, logits=logits), {"nested": logits}):
        torch.testing.assert_close(predict_seeded(WrappedOutput(wrap), x, **options), expected)


@pytest.mark.parametrize(("shape", "dim"), [((2, 3, 4, 5), None), ((2, 4, 3), -1), ((2, 3, 4), 1)])
def test_each_pixel_or_token_is_summarized_as_a_sample(shape, dim):
    logits, axis = torch.randn(shape), dim or 1
    actual = predict_seeded(WrappedOutput(lambda y: y), logits, dim=dim)
    expected = predict_seeded(WrappedOutput(lambda y: y.movedim(axis, -1).reshape(-1, 3)), logits)
    assert actual.mean.shape == shape and actual.vote.shape == logits.sum(axis).shape
    torch.testing.assert_close(actual.mean.movedim(axis, -1).reshape(-1, 3), expected.mean)
    torch.testing.assert_close([field.flatten() for field in actual[1:]], list(expected[1:]))


def test_regression_matches_the_closed_form_of_dropout():
    x = torch.tensor([[1.0], [-3.0]])
    mean, variance = mc_predict(nn.Dropout(0.2), x, samples=20_000, output="values")
    torch.testing.assert_close((mean, variance), (x, x**2 * 0.2 / 0.8), atol=0, rtol=0.04)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_probabilities_are_never_mistaken_for_logits(dtype):
    model, x = nn.Sequential(nn.Dropout(), nn.Softmax(1)), torch.randn(50, 10, dtype=dtype)
    with pytest.raises(ValueError, match="output='probabilities'"):
        mc_predict(model, x)
    with pytest.raises(ValueError, match="do not sum to 1"):
        mc_predict(model[0], x, output="probabilities")
    assert mc_predict(model, x, output="logits").mean.max() < np.e / (np.e + 9)
    assert mc_predict(model[0], x * torch.nan).mean.isnan().all()


def test_a_transformer_samples():
    encoder = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = nn.Sequential(encoder, nn.Flatten(), nn.Linear(24, 3)).eval()
    assert (mc_predict(model, torch.randn(2, 3, 8), samples=5).variance > 0).all()


def test_memory_does_not_grow_with_the_samples():
    model, tensor_counts = nn.Sequential(nn.Dropout()), []

    def count_tensors(*_):
        tensor_counts.append(
            len(tensor_counts) in (100, 9999)
            and sum(type(o) is torch.Tensor for o in gc.get_objects())
        )

    model.register_forward_hook(count_tensors)
    gc.collect()
    mc_predict(model, torch.randn(2, 3), samples=10_000)
    assert 0 < tensor_counts[9999] <= tensor_counts[100]


@pytest.mark.parametrize("middle", [nn.Identity(), nn.Dropout(0), SpectralDropout(0)])
def test_nothing_to_sample_is_an_error(middle, x):
    with pytest.raises(ValueError, match="nothing to sample"):
        mc_predict(build_network(middle), x)


def test_bad_arguments(x):
    with pytest.raises(ValueError, match="samples"):
        mc_predict(build_network(nn.Dropout()), x, samples=0)
    with pytest.raises(ValueError, match="output must be"):
        mc_predict(nn.Dropout(), x, output="softmax")
    with pytest.raises(ValueError, match=r"shape \(5, 1\).*output='values'"):
        mc_predict(nn.Dropout(), torch.ones(5, 1))
    with pytest.raises(ValueError, match=r"ambiguous.*dim=-1"):
        mc_predict(nn.Dropout(), x[0])
    with pytest.raises(ValueError, match=r"keys \['a', 'b'\].*select"):
        mc_predict(WrappedOutput(lambda y: {"a": y, "b": y}), x)
    with pytest.raises(ValueError, match=r"int64.*select"):
        mc_predict(WrappedOutput(lambda y: y.argmax(1)), x)


@pytest.mark.parametrize("middle", [nn.Identity, SpectralDropout])
def test_spectrum_equals_scipy(middle, x):
    model = build_network(middle())
    actual = spectrum(model, "2", x, [0, 0.3, 1, 99])
    assert model.training
    activations = model.eval()[:2](x).detach().numpy().reshape(5, 2, 3, 4, 4)
    magnitudes = np.abs(fft.dctn(activations, axes=(1, 2), norm="ortho"))
    for tau, fraction, power in zip(*(values.tolist() for values in actual), strict=True):
        assert fraction == pytest.approx((magnitudes > tau).mean())
        assert power == pytest.approx(
            (magnitudes[magnitudes > tau] ** 2).sum() / (magnitudes**2).sum(), abs=1e-6
        )
    np.testing.assert_allclose(spectrum(model, "2", x).share, np.linspace(1, 0, 101), atol=0.003)


def test_spectrum_measures_a_compiled_model_that_has_run(x):
    model = build_network(nn.Identity()).eval()
    expected, compiled = spectrum(model, "2", x), torch.compile(model, backend="eager")
    with torch.no_grad():
        compiled(x)
    torch.testing.assert_close(spectrum(compiled, "2", x), expected)
