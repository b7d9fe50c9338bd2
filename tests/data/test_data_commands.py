"""A user's data, through the commands."""

from pathlib import Path

import numpy as np
import pytest
from sample_data import CLASSES, GRAY, save_images, save_npz
from scipy.io import savemat

from helpers import SMOKE, read_run_files, run_cli, run_cli_checked
from sd_repro.experiments.cli.composition import compose_run_config
from sd_repro.experiments.config.cost import get_nominal_sizes
from sd_repro.experiments.config.keys import compute_group_key

CUSTOM = ("dataset=custom", "epochs=1", "device=cpu")


def test_run_prints_its_data_and_identifies_it_by_content():
    save_images("shapes_{split}/{label}/{n}.png").rename("photos")
    result = run_cli_checked("train", *CUSTOM, "dataset.path=photos")
    assert all(text in result.stdout + result.stderr for text in (*CLASSES, "12x9x1"))
    run_cli_checked("train", *CUSTOM, f"dataset.path={save_npz()}")
    assert len(read_run_files()) == 1
    run_cli_checked("train", *CUSTOM, f"dataset.path={save_npz(GRAY[::-1])}")
    assert len(read_run_files()) == 2 and "set.npz" not in str(read_run_files())


def test_layout_and_pixel_range_parse_as_overrides():
    save_images("{split}/{label}.{n}.png").rename("photos")
    options = ("dataset.layout=SPLIT/LABEL.*.png", "dataset.pixel_range=[0,255]")
    run_cli_checked("train", *CUSTOM, "dataset.path=photos", *options)
    [run] = read_run_files()
    assert set(run["provenance"]["data"]["classes"]) == set(CLASSES)


@pytest.mark.parametrize(
    ("argument", "message"),
    [("+dataset.fraction=0.1", "'fraction'"), ("dataset.pixel_range=[1,0]", "got [1, 0]")],
)
def test_dry_run_refuses_an_invalid_argument(argument, message):
    result = run_cli("train", *CUSTOM, f"dataset.path={save_npz()}", argument, "dry_run=true")
    assert result.status == 2 and message in result.stderr


def test_invalid_data_stops_before_training():
    result = run_cli("train", *CUSTOM, f"dataset.path={save_npz(x_test=GRAY[15:] / 255)}")
    assert result.status == 2 and "x_test ranges from" in result.stderr
    assert "Traceback" not in result.stderr and not read_run_files()


def test_outputs_from_partial_svhn_are_marked_unofficial():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3, 10), dtype=np.uint8)
    for part in ("train", "test"):
        savemat(f"{part}_32x32.mat", {"X": pixels, "y": np.arange(1, 11)[:, None]})
    study = ("study=table5", "profile=short", "epochs=1", "seeds=0", "models=lenet", "data_dir=.")
    dataset = ("dataset.mirrors=[]", "dataset.verify=false", "dataset.extra=false")
    run_cli_checked("reproduce", *study, *dataset)
    assert {bool(run["provenance"]["data"]["unofficial"]) for run in read_run_files()} == {True}
    [directory] = Path("results/local").glob("short*")
    assert {"unofficial" in file.read_text() for file in directory.iterdir()} == {True}


def test_regime_applies_to_generated_images_and_to_a_users_config():
    Path("mine/dataset").mkdir(parents=True)
    Path("mine/dataset/fake.yaml").write_text(
        "_target_: sd_repro.experiments.data.torchvision_source.Torchvision\n"
        "class_name: FakeData\nnum_classes: 2\n"
        "train: {size: 40}\ntest: {size: 6, random_offset: 40}\n"
        "image_size: [3, 8, 8]\nlabel_noise: 0.5\n"
    )
    regime = ("-cd", "mine", *SMOKE, "dataset.train_fraction=0.5")
    result = run_cli_checked("train", *regime, "dataset=cifar100", "dataset.label_noise=0.2")
    assert "2 of the 10 training labels" in result.stderr
    study = ("study=compare", "regularizers=[none]", "seeds=0", "dataset=fake")
    assert "of 40 images" in run_cli_checked("reproduce", *regime, *study).stderr
    result = run_cli_checked("train", *regime, "dataset=fake", "regularizer=none")
    assert "already recorded" in result.stdout
    assert [run["config"]["dataset"]["label_noise"] for run in read_run_files()] == [0.2, 0.5]


def test_regime_enters_the_key_and_the_cost_unless_it_is_neutral():
    default = compose_run_config("split=val")
    neutral = compose_run_config(
        "split=val", "dataset.train_fraction=1.0", "dataset.label_noise=null"
    )
    subset = compose_run_config("split=val", "dataset.train_fraction=0.1")
    assert compute_group_key(default) == compute_group_key(neutral) != compute_group_key(subset)
    assert get_nominal_sizes(subset) == (4800, 12000)
