import copy
import pickle
from functools import partial

import pytest
import torch
import torchvision.models as zoo
from torch import nn

from spectral_dropout import SpectralDropout, insert_after


def build_vit():
    model = zoo.VisionTransformer(32, 8, 2, 2, 16, 32, num_classes=5)
    nn.init.normal_(model.heads.head.weight)  # it starts at zero
    return model


def build_convnext():
    blocks = [zoo.convnext.CNBlockConfig(8, 16, 1), zoo.convnext.CNBlockConfig(16, None, 1)]
    return zoo.ConvNeXt(blocks, layer_scale=1.0)


@pytest.mark.parametrize(
    ("build", "name", "dim"),
    [(zoo.resnet18, "layer3.0", None), (zoo.resnet18, "layer2", None),
     (build_convnext, "features.1", None), (build_convnext, "features.1.0.block.4", -1),
     (build_vit, "encoder.layers.encoder_layer_0", -1),
     (build_vit, "encoder.layers.encoder_layer_0.self_attention", -1)],
)  # fmt: skip
def test_torchvision_models(build, name, dim):
    model, x = build().eval(), torch.randn(2, 3, 32, 32)
    keys, before, text = list(model.state_dict()), model(x), repr(model)
    handle = insert_after(model, name, SpectralDropout(dim=dim))
    duplicate, after = copy.deepcopy(model), model(x)
    assert list(model.state_dict()) == keys
    assert torch.equal(after, model(x)) and not torch.allclose(after, before)
    handle.remove()
    handle.remove()
    assert torch.equal(model(x), before) and repr(model) == text
    assert torch.equal(duplicate(x), after)
    assert not torch.equal(duplicate.train()(x), duplicate(x))


def test_it_acts_once_and_follows_the_mode_of_its_own_copy():
    model, x = nn.Sequential(nn.Sequential(nn.Linear(8, 8)), nn.Linear(8, 2)), torch.randn(3, 8)
    layer = SpectralDropout(0.5, rescale=False).eval()
    expected = model[1](layer(model[0](x)))
    insert_after(model, "0", layer)
    assert layer.training and len(model[0]) == 1
    for duplicate in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert torch.equal(duplicate.eval()(x), expected)
    assert not torch.equal(model(x), model(x))


class Twice(nn.Module):
    def __init__(self):
        super().__init__()
        self.step = nn.Identity()

    def forward(self, x):
        return self.step(x), self.step(x)


@pytest.mark.parametrize(("call", "changed"), [(None, [1, 1]), (0, [1, 0]), (1, [0, 1])])
def test_a_module_that_runs_twice(call, changed):
    model, x = Twice(), torch.randn(2, 8)
    insert_after(model, "step", SpectralDropout(), call=call)
    for _ in range(2):
        assert [not torch.equal(y, x) for y in model(x)] == changed


def test_of_a_tuple_the_first_item_is_regularized():
    model, x = nn.Sequential(nn.LSTM(4, 8, batch_first=True)).eval(), torch.randn(2, 3, 4)
    output, state = model(x)
    insert_after(model, "0", layer := SpectralDropout(dim=-1))
    torch.testing.assert_close(model(x), (layer(output), state))


@pytest.mark.parametrize("name", ["linear1", "dropout", "self_attn", "norm2", ""])
def test_the_transformer_fast_path_does_not_skip_it(name):
    model, x = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), torch.randn(2, 5, 16)
    before = model(x)
    insert_after(model, name, SpectralDropout(dim=-1))
    with torch.no_grad():  # which allows the fast path
        fast = model(x)
    torch.testing.assert_close(fast, model(x))
    assert not torch.allclose(fast, before, atol=1e-2)


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_a_padded_batch_in_an_encoder_whose_dropout_was_replaced():
    block = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
    block.dropout = SpectralDropout(dim=-1)
    model, x = nn.TransformerEncoder(block, 2).eval(), torch.randn(2, 5, 16)
    padding = torch.arange(5) >= torch.tensor([[5], [3]])
    with torch.no_grad():
        fast = model(x, src_key_padding_mask=padding)
    torch.testing.assert_close(fast[~padding], model(x, src_key_padding_mask=padding)[~padding])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.norm, self.relu = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU()

    def forward(self, x):
        return self.relu(self.norm(self.linear(x)))


def build_blocks():
    torch.manual_seed(0)
    return nn.Sequential(Block(), nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8)), Block()).eval()


def compile_model(model):
    return torch.compile(model, backend="eager", fullgraph=True)


@pytest.mark.parametrize("name", ["0.linear", "0.norm", "1", "1.1", "2", "", "*.relu"])
def test_compiled_code_is_never_reused_across_an_insertion(name):
    torch.compiler.reset()
    x, reference = torch.randn(4, 8), build_blocks()
    baseline = reference(x)
    insert_after(reference, name, SpectralDropout())
    expected = reference(x)
    assert not torch.allclose(expected, baseline)

    compiled = compile_model(build_blocks())
    torch.testing.assert_close(compiled(x), baseline)
    insert_after(fresh := build_blocks(), name, SpectralDropout())
    for model in (fresh, pickle.loads(pickle.dumps(fresh))):
        torch.testing.assert_close(compile_model(model)(x), expected)
    handle = insert_after(compiled, name, SpectralDropout())
    torch.testing.assert_close(compiled(x), expected)
    handle.remove()
    torch.testing.assert_close(compiled(x), baseline)


def test_removing_one_of_two_insertions_keeps_the_other_in_compiled_code():
    torch.compiler.reset()
    model, x = build_blocks(), torch.randn(4, 8)
    attributes, compiled = set(vars(model[0])), compile_model(model)
    outputs = [compiled(x)]
    handles = [insert_after(model, name, SpectralDropout()) for name in ("0", "0.linear")]
    for handle in handles:
        outputs.append(compiled(x))
        torch.testing.assert_close(outputs[-1], model(x))
        handle.remove()
    assert len(torch.stack(outputs).unique(dim=0)) == 3 and set(vars(model[0])) == attributes


@pytest.mark.parametrize("name", ["0.linear", "0"])
def test_export_and_fx_keep_the_regularizer(name):
    model, x = build_blocks(), torch.randn(4, 8)
    insert_after(model, name, SpectralDropout())
    traced, exported = torch.fx.symbolic_trace(model), torch.export.export(model, (x,)).module()
    torch.testing.assert_close([traced(x), exported(x)], [model(x)] * 2)
    assert not torch.equal(traced.train()(x), traced(x))


def test_data_parallel_replicas_use_their_own_weights():
    model, x = Block().eval(), torch.randn(4, 8)
    insert_after(model, "linear", SpectralDropout())
    replica = model._replicate_for_data_parallel()
    replica.linear = model.linear._replicate_for_data_parallel()
    replica.linear.weight, replica.linear.bias = torch.eye(8), None
    expected = model.relu(model.norm(SpectralDropout().eval()(x)))
    torch.testing.assert_close(replica(x), expected)


@pytest.mark.parametrize("name", ["0.norm", "1.1"])
def test_freezing_batch_norm_does_not_stop_the_sampling(name):
    model, x = build_blocks().train(), torch.randn(4, 8)
    insert_after(model, name, SpectralDropout(0.5))
    for module in model.modules():
        if isinstance(module, nn.BatchNorm1d):
            module.eval()
    assert not torch.equal(model(x), model(x))
    assert torch.equal(model.eval()(x), model(x))


@pytest.mark.parametrize("name", ["0.norm", "1.1"])
def test_replacing_the_target_raises_until_the_insertion_is_removed(name):
    model, x = build_blocks(), torch.randn(4, 8)
    baseline, handle = model(x), insert_after(model, name, SpectralDropout())
    model(x)
    model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    for run in (model, torch.compile(model, backend="eager")):
        with pytest.raises(ValueError, match=f"{name}' was replaced by a SyncBatchNorm"):
            run(x)
    handle.remove()
    torch.testing.assert_close(model(x), baseline)


def test_wrapping_the_target_keeps_the_regularizer():
    model, x = Block().eval(), torch.randn(4, 8)
    insert_after(model, "linear", SpectralDropout())
    expected = model(x)
    model.linear = nn.Sequential(model.linear)
    assert torch.equal(model(x), expected)


@pytest.mark.parametrize("prepare", [lambda model: model, partial(torch.compile, backend="eager")])
def test_a_module_whose_weights_are_only_read_raises(prepare):
    torch.compiler.reset()
    block = zoo.swin_transformer.SwinTransformerBlock(8, 2, [2, 2], [0, 0])
    insert_after(block, "attn.proj", SpectralDropout(dim=-1))
    with pytest.raises(ValueError, match=r"attn\.proj' was never called: ShiftedWindowAttention"):
        prepare(block)(torch.randn(2, 4, 4, 8))


def test_a_glob_inserts_one_copy_per_match():
    model, reference, x = build_blocks(), build_blocks(), torch.randn(4, 8)
    baseline, layer = model(x), SpectralDropout()
    handle = insert_after(model, "*.[lr]*", layer)
    assert list(handle.regularizers) == ["0.linear", "0.relu", "2.linear", "2.relu"]
    assert len({layer, *handle.regularizers.values()}) == 5
    for name in handle.regularizers:
        insert_after(reference, name, SpectralDropout())
    assert torch.equal(model(x), reference(x))
    handle.remove()
    assert torch.equal(model(x), baseline)


def test_a_glob_skips_deeper_modules_aliases_and_earlier_insertions():
    model = build_blocks()
    model[0].alias = model[0].relu
    insert_after(model, "0", SpectralDropout())
    assert list(insert_after(model, "*", nn.Identity()).regularizers) == ["0", "1", "2"]
    assert len(insert_after(model, "0.*", nn.Identity()).regularizers) == 3


def test_a_glob_with_an_invalid_match_changes_nothing():
    model = Block()
    model.unused = nn.ModuleList()
    before = repr(model)
    with pytest.raises(ValueError, match="'unused' is never called"):
        insert_after(model, "*", SpectralDropout())
    assert repr(model) == before


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"no module 'lyer\*'"):
        insert_after(Block(), "lyer*", SpectralDropout())
    with pytest.raises(TypeError, match="got ReLU"):
        insert_after(Block(), nn.ReLU(), SpectralDropout())
    with pytest.raises(ValueError, match=r"nearest.*layer3\.0"):
        insert_after(zoo.resnet18(), "layer3_0", SpectralDropout())
    with pytest.raises(ValueError, match="never called"):
        insert_after(nn.TransformerEncoderLayer(4, 2), "self_attn.out_proj", SpectralDropout())
    with pytest.raises(TypeError, match="instance"):
        insert_after(Twice(), "step", SpectralDropout)
    insert_after(model := Twice(), "step", SpectralDropout(), call=2)
    with pytest.raises(ValueError, match="ran 2"):
        model(torch.randn(2, 4))
