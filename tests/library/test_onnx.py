"""Exported graphs, run by ONNX's reference evaluator."""

import numpy as np
import pytest
import torch
from torch import nn

from spectral_dropout import SpectralDropout, insert_after

reference = pytest.importorskip("onnx.reference")

TRANSFORMS = ["hyper1d", "hyper2d", "spatial2d", torch.eye(6).roll(1, 0)]


class ParallelLayers(nn.ModuleList):
    def forward(self, narrow, wide):
        return [layer(narrow) for layer in list(self)[:-1]] + [self[-1](wide)]


def test_every_threshold_and_transform_exports_with_a_dynamic_batch():
    layers = [
        SpectralDropout(transform=transform, **threshold)
        for transform in TRANSFORMS
        for threshold in ({"tau": 0.3}, {"eta": 0.3})
    ]
    inserted = nn.Sequential(nn.Conv2d(2, 108, 1))  # enough channels for two factors
    insert_after(inserted, "0", SpectralDropout(rescale=False))
    model = ParallelLayers([*layers, inserted]).eval()

    def make_inputs(batch_size):
        return {
            "narrow": torch.randn(batch_size, 6, 3, 4),
            "wide": torch.randn(batch_size, 2, 3, 3),
        }

    batch = torch.export.Dim("batch")
    dynamic_shapes = {"narrow": {0: batch}, "wide": {0: batch}}
    program = torch.onnx.export(model, (), kwargs=make_inputs(2), dynamic_shapes=dynamic_shapes)
    evaluator = reference.ReferenceEvaluator(program.model_proto)
    for inputs in map(make_inputs, (1, 5)):
        outputs = evaluator.run(None, {name: x.numpy() for name, x in inputs.items()})
        for actual, expected in zip(outputs, model(**inputs), strict=True):
            np.testing.assert_allclose(actual, expected.detach(), atol=1e-4)
