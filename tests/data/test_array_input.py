"""A user's arrays: their types, shapes, names and files."""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from sample_data import (
    CLASSES,
    COLOR,
    GRAY,
    LABELS,
    ROOT,
    encode_idx,
    prepare_custom,
    read_content,
    read_expected_content,
    save_image,
    save_npz,
    split_arrays,
)

from sd_repro.experiments.data import array_reader, class_labels, readers
from sd_repro.experiments.errors import InputError


def add_alpha(x):
    return np.concatenate([x.repeat(3 // x.shape[-1], -1), np.full_like(x[..., :1], 255)], -1)


ENCODINGS = {
    "unit floats": lambda x: save_npz(x / 255),
    "signed float32": lambda x: save_npz((x / 127.5 - 1).astype(np.float32)),
    "wide integers": lambda x: save_npz(x.astype(np.int32) * 257),
    "channels first": lambda x: save_npz(x.transpose(0, 3, 1, 2)),
    "no channel axis": lambda x: save_npz(x.squeeze()),
    "rgb": lambda x: save_npz(add_alpha(x)[..., :3]),
    "rgba floats": lambda x: save_npz(add_alpha(x) / 255),
    "string labels": lambda x: save_npz(x, CLASSES[LABELS]),
    "byte labels": lambda x: save_npz(x, np.char.encode(CLASSES[LABELS])),
    "label column with gaps": lambda x: save_npz(x, np.array([7.0, 1, 40])[LABELS][:, None]),
    "symmetric labels": lambda x: save_npz(x, (LABELS - 1) * 90),
    "one-hot labels": lambda x: save_npz(x, np.eye(3)[LABELS]),
    "other suffix": lambda x: shutil.move(save_npz(x), "set.dat"),
}


@pytest.mark.parametrize("x", [GRAY, COLOR], ids=["gray", "color"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_encodings_give_identical_data(x, encoding):
    assert read_content(ENCODINGS[encoding](x)) == read_expected_content(x)


def save_named_arrays(names):
    """Save each array under `file`, or under `file:key` in an .npz file."""
    archives = {}
    for name, array in zip(names.split(), split_arrays(), strict=False):
        file_name, _, key = name.partition(":")
        path = ROOT / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        if key:
            archives.setdefault(path, {})[key] = array
            np.savez(path, **archives[path])
        elif path.suffix == ".npy":
            np.save(path, array)
        else:
            path.write_bytes(gzip.compress(encode_idx(array.squeeze().astype(np.uint8))))
    return ROOT


@pytest.mark.parametrize(
    "keys",
    [
        "train_images train_labels test_images test_labels",
        "X_train Y_train X_test Y_test",
        "trainX trainY testX testY",
        "xtrain ytrain xtest ytest",
        "training_data training_labels testing_data testing_labels",
        "train_set_x train_set_y test_set_x test_set_y",
        "x_train y_train x_val y_val",
        "x y x_test y_test",
        "x y",
        "images labels",
        "data target",
        "arr_0 arr_1",
    ],
)
def test_key_names_give_identical_data(keys):
    np.savez("set.npz", **dict(zip(keys.split(), split_arrays(), strict=False)))
    assert read_content("set.npz") == read_expected_content(has_test=len(keys.split()) == 4)


@pytest.mark.parametrize(
    "names",
    [
        "x_train.npy y_train.npy x_test.npy y_test.npy",
        "v1/train/images.npy v1/train/labels.npy v1/test/images.npy v1/test/labels.npy",
        "train.npz:x train.npz:y test.npz:x test.npz:y",
        "images.npz:train labels.npz:train images.npz:test labels.npz:test",
        "k49-train-imgs.npz:arr_0 k49-train-labels.npz:arr_0 "
        "k49-test-imgs.npz:arr_0 k49-test-labels.npz:arr_0",
        "train-images-idx3-ubyte.gz train-labels-idx1-ubyte.gz "
        "t10k-images-idx3-ubyte.gz t10k-labels-idx1-ubyte.gz",
    ],
)
def test_array_directories_give_identical_data(names):
    save_image(COLOR[0], ROOT / "preview.png")
    assert read_content(save_named_arrays(names)) == read_expected_content()


def test_unused_arrays_are_noted():
    path = save_npz(x_val=GRAY[:3], y_val=LABELS[:3], x_train_aug=GRAY[:15], label_names=CLASSES)
    assert read_content(path) == read_expected_content()
    expected = "ignored the arrays label_names, x_train_aug, x_val, y_val"
    assert prepare_custom(path).info.notes == (expected,)


def test_test_images_without_labels_are_noted():
    path = save_npz(y_test=None)
    assert read_content(path) == read_expected_content(has_test=False)
    assert "ignored the arrays x_test" in prepare_custom(path).info.notes


@pytest.mark.parametrize(
    ("x", "axes", "channel_axis"),
    [
        (GRAY[:, :9], (0, 1, 2, 3), None),
        (COLOR[:, :, :40], (0, 1, 2, 3), "last"),
        (COLOR[:, :, :40], (0, 3, 1, 2), "first"),
    ],
)
def test_flattened_square_images_give_identical_data(x, axes, channel_axis):
    path = save_npz(x.transpose(axes).reshape(21, -1))
    assert read_content(path, channel_axis=channel_axis) == read_expected_content(x)


def test_channel_axis_resolves_an_ambiguous_shape():
    path = save_npz(COLOR[:, :3])
    assert prepare_custom(path, channel_axis="last").info.image_shape == "3x50x3"
    assert prepare_custom(path, channel_axis="first").info.image_shape == "50x3x3"


def test_images_keep_their_labels():
    prepared = prepare_custom(
        save_npz(LABELS[:, None, None] * 100 + GRAY[..., 0] % 9, CLASSES[LABELS])
    )
    for images, labels in prepared.load("cpu"):
        brightness_ranks = np.digitize(images.float().mean((1, 2, 3)), [-0.5, 0.5])
        assert np.array_equal(np.array(prepared.info.classes)[labels], CLASSES[brightness_ranks])


def test_info_describes_the_data():
    info = prepare_custom(save_npz(y_test=np.array([0, 0, 0, 1, 2, 2]))).info
    assert (info.train_size, info.eval_size, info.channels) == (15, 6, 1)
    assert (sorted(info.classes), info.image_shape) == (["0", "1", "2"], "12x9x1")
    assert info.majority_fraction == 0.5


def test_content_of_the_alpha_channel_is_visible():
    x = np.concatenate([np.zeros_like(COLOR), COLOR[..., :1]], -1)
    train, _ = prepare_custom(save_npz(x)).load("cpu")
    assert train.images.float().std() == pytest.approx(1, abs=0.01)


def test_minus_one_and_one_are_classes():
    assert set(prepare_custom(save_npz(y=LABELS % 2 * 2 - 1)).info.classes) == {"-1", "1"}


def save_nan():
    x = GRAY / 255
    x[4, 1, 1] = np.nan
    return save_npz(x)


def save_truncated_npz():
    os.truncate(save_npz(), 60)
    return "set.npz"


def create_file(name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("content")
    return Path(name).parts[0]


INVALID_INPUTS = {
    r"x_train has 15 images \(shape \(15, 12, 9, 1\)\), but y_train has 14": lambda: save_npz(
        y_train=LABELS[:14]
    ),
    r"set.npz: x_train\[4\] contains NaN": save_nan,
    "set.npz: y_train has only one class": lambda: save_npz(y=LABELS * 0),
    "y_test has labels that no training image has: 3": lambda: save_npz(y_test=LABELS[15:] + 1),
    "y_train has the label '-1' for 1 of its 15": lambda: save_npz(y=np.arange(21) % 16 - 1),
    "label '-1' for 5 of": lambda: save_npz(y=LABELS - 1),
    "label '255' for 4 of": lambda: save_npz(y=(np.arange(21) % 4 - 1).astype(np.uint8)),
    "label '' for 5 of": lambda: save_npz(y=np.array(["a", "", "b"])[LABELS]),
    "fractions, such as 0.25": lambda: save_npz(y=LABELS / 4),
    r"y_train\[1\] marks 2 classes": lambda: save_npz(y=np.tri(3)[LABELS]),
    r"one label per image, got uint8 of shape \(15, 12, 9, 1\)": lambda: save_npz(y=GRAY),
    "never unpickled": lambda: save_npz(y=LABELS.astype(object)),
    "holds x_test, x_train, y_test; expected": lambda: save_npz(y_train=None),
    "cannot choose between y_train_a and y_train_b": lambda: save_npz(
        y_train=None, y_train_a=LABELS[:15], y_train_b=LABELS[:15]
    ),
    r"has shape \(15, 107\); expected": lambda: save_npz(GRAY.reshape(21, -1)[:, 1:]),
    "3x6x6 or 6x6x3: add dataset.channel_axis": lambda: save_npz(GRAY.reshape(21, -1)),
    r"\(15, 64, 1\), which gives images of 64x1": lambda: save_npz(GRAY.reshape(21, -1, 1)[:, :64]),
    "gives images of 1x108": lambda: save_npz(GRAY.reshape(21, 1, -1)),
    "gives images of 2000x3": lambda: save_npz(COLOR.reshape(21, -1, 3)),
    "ambiguous: add dataset.channel_axis=first": lambda: save_npz(COLOR[:, :3]),
    "set.npz is not a complete .npz file": save_truncated_npz,
    "holds cat, dog; expected": lambda: save_named_arrays("cat.npy dog.npy"),
    "set.zip is an archive; unpack it": lambda: create_file("set.zip"),
    r"holds archives \(train.tar.gz\); unpack": lambda: create_file("set/train.tar.gz"),
    r"single \.h5 file": lambda: create_file("set.h5"),
    r"single \.npy file": lambda: create_file("x.npy"),
    r"unsupported files \(\.parquet\)": lambda: create_file("set/train.parquet"),
    "nowhere does not exist": lambda: "nowhere",
}


@pytest.mark.parametrize("message", INVALID_INPUTS)
def test_invalid_input_names_the_cause(message):
    with pytest.raises(InputError, match=message):
        prepare_custom(INVALID_INPUTS[message]())


@pytest.mark.parametrize(
    ("module", "limit"),
    [
        (array_reader, "MAX_BYTES"),
        (array_reader, "MAX_ARRAY_FILES"),
        (readers, "MAX_IMAGES"),
        (class_labels, "MAX_CLASSES"),
    ],
)
def test_input_over_a_limit_is_refused(module, limit, monkeypatch):
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(InputError, match="over the limit"):
        prepare_custom(save_named_arrays("x_train.npy y_train.npy x_test.npy y_test.npy"))
