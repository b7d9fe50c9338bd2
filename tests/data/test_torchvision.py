"""Data sets that torchvision reads, from generated files."""

import re
from pathlib import Path

import numpy as np
import pytest
from sample_data import COLOR, GRAY, ROOT, create_config, prepare_config, save_images
from torchvision import datasets
from torchvision.transforms.functional import resize, to_tensor

import helpers
from sd_repro.experiments.data.torchvision_source import Torchvision
from sd_repro.experiments.errors import InputError


def prepare_torchvision(**arguments):
    return prepare_config(create_config("torchvision_source.Torchvision", **arguments))


def test_images_labels_and_classes_equal_those_of_torchvision():
    save_images(x=[*COLOR[:10], *GRAY[10:]])
    source = Torchvision("ImageFolder", *({"root": ROOT / part} for part in ("train", "test")))
    for part in ("train", "test"):
        images, expected = source.read(Path(), part), datasets.ImageFolder(ROOT / part)
        pixels = [255 * resize(to_tensor(image), [32, 32]).numpy() for image, _ in expected]
        np.testing.assert_allclose(images.pixels.transpose(0, 3, 1, 2), pixels, atol=1e-2)
        assert (images.labels.tolist(), list(images.classes)) == (
            expected.targets,
            expected.classes,
        )


def test_documented_config_trains(monkeypatch):
    [example] = re.findall(r"```yaml\n(.*?)```", (helpers.ROOT / "docs/data.md").read_text(), re.S)
    for directory in ("mine/dataset", "data/stl10_binary"):
        Path(directory).mkdir(parents=True)
    Path("mine/dataset/stl10.yaml").write_text(example)
    Path("data/stl10_binary/class_names.txt").write_text("bird\ncat")
    for part, count in (("train", 6), ("test", 4)):
        pixels = np.random.default_rng(count).integers(0, 256, (count, 3, 96, 96), dtype=np.uint8)
        pixels.tofile(f"data/stl10_binary/{part}_X.bin")
        np.uint8([1, 2] * (count // 2)).tofile(f"data/stl10_binary/{part}_y.bin")
    monkeypatch.setattr(datasets.STL10, "_check_integrity", lambda self: True)  # so no download
    run = ("-cd", "mine", "dataset=stl10", "dataset.recipe=mean", "data_dir=data", *helpers.SMOKE)
    summary = "6 training and 4 test images of shape 96x96x3, in 2 classes: bird, cat"
    assert summary in helpers.run_cli_checked("train", *run).stderr


def test_without_a_test_part_a_fifth_is_held_out():
    info = prepare_torchvision(
        class_name="FakeData", size=50, image_size=[1, 8, 8], num_classes=2
    ).info
    assert (info.train_size, info.eval_size, info.channels) == (40, 10, 1)
    assert info.classes == ("0", "1") and "held out" in info.notes[0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"class_name": "Stl10"}, "unknown dataset.class_name 'Stl10'.*STL10"),
        ({"class_name": "KMNIST"}, "train part of KMNIST: Dataset not found"),
        ({"class_name": "KMNIST", "split": "all"}, "unexpected keyword argument 'split'"),
        ({"class_name": "KMNIST", "train": True}, "dataset.train must map .* got True"),
        ({"class_name": "KMNIST", "test": {}}, "must differ"),
        ({"class_name": "FakeData", "size": 0}, "has no images"),
        ({"class_name": "FakeData", "transform": np.array}, "item 0 .* holds a ndarray"),
    ],
)
def test_invalid_config_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        Torchvision(**arguments).read(Path(), "train")
