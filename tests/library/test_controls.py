"""The experiments' controls, against closed forms."""

import pytest
import torch

from sd_repro.experiments.regularizers import NoTestThreshold, NoTransform, RandomBasis
from spectral_dropout import SpectralDropout


def test_no_transform_thresholds_the_activations():
    x = torch.randn(3, 6, 2, 2)
    layer = NoTransform(0.2, tau=0.5, transform="hyper2d").eval()
    assert torch.equal(layer(x), x * (x.abs() > 0.5))


def test_random_basis_is_one_orthogonal_projection_whatever_the_seed():
    x = torch.randn(3, 10)
    output = RandomBasis().eval()(x)
    torch.testing.assert_close((output * (x - output)).sum(1), torch.zeros(3))
    assert not torch.allclose(output, SpectralDropout().eval()(x))
    torch.manual_seed(1)
    compiled = torch.compile(RandomBasis().eval(), backend="eager", fullgraph=True)
    torch.testing.assert_close(compiled(x), output)


@pytest.mark.parametrize(("rescale", "factor"), [(True, 1), (False, 0.75)])
def test_no_test_threshold_differs_in_eval_mode_only(rescale, factor):
    x, outputs = torch.randn(3, 10), []
    for layer in (SpectralDropout(0.25, rescale=rescale), NoTestThreshold(0.25, rescale=rescale)):
        torch.manual_seed(1)
        outputs.append(layer(x))
    assert torch.equal(*outputs) and torch.equal(layer.eval()(x), factor * x)
