"""load_model, against the records and the prepared data of real runs."""

import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from helpers import RESULTS, ROOT, SMOKE, run_cli_checked
from sd_repro import load_model
from sd_repro.experiments.config.targets import iterate_strings
from sd_repro.experiments.data.offline import Generated
from sd_repro.experiments.errors import InputError
from sd_repro.experiments.inference import loading
from sd_repro.experiments.inference.allowed_targets import ALLOWED_TARGETS
from sd_repro.experiments.storage.record_files import read_record
from spectral_dropout import SpectralDropout, mc_predict

RELEASE_0_3 = ROOT / "tests/fixtures/format1-resume"


def train_checkpoint(*overrides):
    """Train in the current directory, and delete the data and the cache."""
    run_cli_checked("train", "device=cpu", "data_dir=data", *overrides)
    [images], [labels] = (Path("data").rglob(f"eval_{name}.npy") for name in ("images", "labels"))
    prepared = torch.from_numpy(np.load(images)).permute(0, 3, 1, 2).float(), np.load(labels)
    shutil.rmtree("data")
    [path] = RESULTS.glob("checkpoints/*.pt")
    return path, *prepared


def read_generated(channels=1, count=20):
    images = Generated(count, channels).read(Path(), "test")
    return torch.from_numpy(images.pixels).permute(0, 3, 1, 2), images.labels


def compute_error(model, images, labels):
    return 100 * (model(images).argmax(1).numpy() != labels).mean()


def get_recorded_error(directory=RESULTS):
    [path] = directory.glob("runs/*.json")
    return read_record(path).error


@pytest.fixture(scope="module")
def checkpoint_path(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    run_cli_checked("train", *SMOKE, f"results_dir={directory}", "dataset.recipe=lcn")
    return next(directory.glob("checkpoints/*.pt"))


def save_edited(path, **config):
    checkpoint = torch.load(path, weights_only=True)
    checkpoint["config"] |= config
    torch.save(checkpoint, "edited.pt")
    return "edited.pt"


@pytest.mark.parametrize(
    "overrides",
    [
        "+dataset.recipe=zca",
        "regularizer=dropconnect",
        "model=resnet18 regularizer=wavelet_dropout",
    ],
)
def test_model_reproduces_the_record_without_the_data(overrides):
    Path("mine/dataset").mkdir(parents=True)
    Path("mine/dataset/blocks.yaml").write_text(
        "{_target_: sd_repro.experiments.data.offline.Generated, images: 100, channels: 1}"
    )
    run = ("-cd", "mine", "dataset=blocks", "epochs=1", "batch_size=50", *overrides.split())
    path, prepared_images, labels = train_checkpoint(*run)
    model, (images, _) = load_model(path), read_generated(count=100)
    torch.testing.assert_close(model.preprocess(images), prepared_images, atol=1e-5, rtol=2e-3)
    assert compute_error(model, images, labels) == pytest.approx(get_recorded_error())
    assert model.classes == tuple("0123456789") and not model.training


def test_custom_pixels_are_converted_as_in_training():
    random = np.random.default_rng(0)
    x, y = random.normal(-5, 0.1, (30, 3, 9, 14)), np.array(["b", "a", "c"] * 10)
    np.savez("set.npz", x_train=x[:24], y_train=y[:24], x_test=x[24:25], y_test=y[24:25])
    custom = ("dataset=custom", "dataset.path=set.npz", "dataset.pixel_range=[-5.1,-4.9]")
    path, prepared_images, labels = train_checkpoint(*custom, "epochs=1")
    model, image = load_model(path), torch.from_numpy(x[24:25])
    assert torch.equal(model.preprocess(image), prepared_images)
    assert model.classes[labels[0]] == "b"
    torch.testing.assert_close(torch.export.export(model, (image,)).module()(image), model(image))

    checkpoint = torch.load(path, weights_only=True)
    del checkpoint["data"]
    torch.save(checkpoint, path)
    assert torch.equal(load_model(path, dataset_path="set.npz")(image), model(image))
    with pytest.raises(InputError, match="dataset_path"):
        load_model(path)
    np.savez("other.npz", x=x, y=y)
    with pytest.raises(InputError, match=r"other\.npz is not the data"):
        load_model(path, dataset_path="other.npz")


def test_model_exports_with_a_dynamic_batch_and_keeps_its_regularizer(checkpoint_path):
    model, (images, _) = load_model(checkpoint_path), read_generated()
    program = torch.export.export(model, (images[:3],), dynamic_shapes=[{0: torch.export.Dim.AUTO}])
    torch.testing.assert_close(program.module()(images), model(images))
    torch.testing.assert_close(pickle.loads(pickle.dumps(model))(images), model(images))
    assert isinstance(model.network.pool3, SpectralDropout)
    assert (mc_predict(model, images, samples=5).variance > 0).all()


def test_images_convert_between_types_and_channels_and_get_gradients(checkpoint_path):
    model, (images, _) = load_model(checkpoint_path), read_generated()
    floats = images.float().requires_grad_()
    for variant in (images.double(), images.expand(-1, 3, -1, -1), floats):
        assert torch.equal(model(variant), model(images))
    [gradient] = torch.autograd.grad(model(floats)[:, 0].sum(), floats)
    assert gradient.isfinite().all() and gradient.count_nonzero() > 0.99 * gradient.numel()
    with pytest.raises(InputError, match=r"\(N, C, H, W\).*got \(10, 32, 32, 1\)"):
        model(images.permute(0, 2, 3, 1))


def test_documented_example_runs():
    [example] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/models.md").read_text(), re.S)
    exec(example.replace("profile=short", "profile=smoke"), namespace := {})
    assert set(namespace["labels"]) <= set("0123456789") and namespace["uncertainty"].shape == (8,)


def test_loading_a_record_leaves_the_generator_alone(checkpoint_path):
    [record], state = checkpoint_path.parents[1].glob("runs/*.json"), torch.get_rng_state()
    assert len(load_model(record).classes) == 10
    assert torch.equal(torch.get_rng_state(), state)


def test_checkpoint_of_release_0_3_refits_its_preprocessing(monkeypatch):
    monkeypatch.syspath_prepend(RELEASE_0_3)
    [path] = RELEASE_0_3.glob("finished/checkpoints/*.pt")
    model = load_model(path, allow=["tiny.Tiny"])
    error = compute_error(model, *read_generated(channels=3))
    assert error == pytest.approx(get_recorded_error(RELEASE_0_3 / "finished"))


@pytest.mark.parametrize(
    "component",
    [
        {"_target_": "os.makedirs", "exist_ok": True},
        {"_target_": "torch.save", "obj": 1, "f": "written"},
        {"_target_": "sd_repro.models.lenet.nn.Dropout"},
        {"_target_": "torch.nn.Dropout", "p": {"_target_": "torch.save", "obj": 1, "f": "written"}},
        {"_target_": "torch.nn.Dropout", "beside": {"_target_": "torch.nn.Tanh", "at": ["pool1"]}},
    ],
)
@pytest.mark.parametrize("group", ["model", "regularizer"])
def test_other_targets_are_refused(checkpoint_path, group, component):
    with pytest.raises(InputError, match="would import and call"):
        load_model(save_edited(checkpoint_path, **{group: {"name": "other", **component}}))
    assert not Path("written").exists()


def test_target_must_be_a_plain_string(checkpoint_path, monkeypatch):
    checkpoint = torch.load(checkpoint_path, weights_only=True)
    target = np.array("torch.save")
    checkpoint["config"]["regularizer"] = {
        "name": "x",
        "_target_": target,
        "obj": 1,
        "f": "written",
    }
    monkeypatch.setattr(loading, "read_checkpoint", lambda path: checkpoint)
    with pytest.raises(InputError, match="ndarray"):
        load_model(checkpoint_path)
    assert not Path("written").exists()


def test_every_built_in_config_is_allowed():
    options = [
        yaml.safe_load(path.read_text())
        for group in ("dataset", "model", "regularizer")
        for path in (ROOT / "configs" / group).iterdir()
    ]
    assert {text for key, text in iterate_strings(options) if key == "_target_"} <= ALLOWED_TARGETS


def test_unusable_files_are_named_and_left_unchanged(checkpoint_path):
    Path("cut.pt").write_bytes(checkpoint_path.read_bytes()[:1000])
    torch.save({"format": 2, "steps": []}, "measurement.pt")
    save_edited(
        checkpoint_path, model={"name": "nin", "_target_": "sd_repro.models.nin.NiN"}, position=None
    )
    checkpoint = torch.load(checkpoint_path, weights_only=True)
    checkpoint["trainer"]["model"]["conv1.bias"][0] = torch.nan
    torch.save(checkpoint, "diverged.pt")
    contents = {path: path.read_bytes() for path in Path().iterdir()}
    for path in (*contents, "absent.pt"):
        with pytest.raises(InputError, match=str(path)):
            load_model(path)
    assert contents == {path: path.read_bytes() for path in Path().iterdir()}
