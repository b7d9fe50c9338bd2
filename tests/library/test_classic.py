import pytest
import torch
from torch import nn

from spectral_dropout import ClassicDropout, DropConnect


@pytest.mark.parametrize("training", [True, False])
def test_classic_dropout_is_inverted_dropout_times_the_keep_probability(training):
    x, outputs = torch.randn(50, 8), []
    for layer in (ClassicDropout(0.3), nn.Dropout(0.3)):
        torch.manual_seed(1)
        outputs.append(layer.train(training)(x))
    torch.testing.assert_close(outputs[0], 0.7 * outputs[1])


def test_classic_dropout_scales_at_test_time_only():
    x, layer = torch.tensor([1.0, 3, 10, 20]).expand(40000, 4), ClassicDropout(0.25)
    passes = layer(x)
    torch.testing.assert_close(passes[passes != 0], x[passes != 0])
    assert layer.eval()(x[0]).sum() == 0.75 * 34
    assert passes.sum(1).mean() == pytest.approx(0.75 * 34, rel=0.01)


def test_dropconnect_masks_weights_once_a_batch():
    linear = nn.Linear(100, 100)
    weight = linear.weight.detach().clone()
    y = DropConnect(linear, 0.25)(torch.eye(100).repeat(2, 1)) - linear.bias
    y.sum().backward()
    used, kept = y[:100].T, linear.weight.grad != 0
    assert torch.equal(y[:100], y[100:]) and torch.equal(linear.weight, weight)
    assert kept.float().mean() == pytest.approx(0.75, abs=0.02)
    torch.testing.assert_close(used, weight * kept / 0.75)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [(nn.Linear(4, 3), (1, 4)), (nn.Conv1d(2, 2, 3), (1, 2, 4)),
     (nn.Conv2d(4, 2, 3, 2, 1, groups=2, padding_mode="reflect"), (1, 4, 3, 3))],
)  # fmt: skip
def test_dropconnect_averages_to_the_plain_layer(layer, shape):
    wrapped, x = DropConnect(layer), torch.randn(shape)
    mean = torch.stack([wrapped(x) for _ in range(1500)]).mean(0)
    torch.testing.assert_close(mean, layer(x), atol=0.1, rtol=0)
    assert torch.equal(wrapped.eval()(x), layer(x))


def test_bad_arguments():
    with pytest.raises(TypeError, match="ReLU"):
        DropConnect(nn.ReLU())
    with pytest.raises(ValueError, match="p must"):
        ClassicDropout(-0.1)
