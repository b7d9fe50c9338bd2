"""Directories of images, in the layouts in which collections are published."""

import sys

import pytest
from sample_data import (
    CLASSES,
    GRAY,
    ROOT,
    prepare_custom,
    read_content,
    read_expected_content,
    save_image,
    save_images,
)

from sd_repro.experiments.errors import InputError

STANDARD = "{split}/{label}/{n}.png"


@pytest.mark.parametrize(
    "templates",
    [
        [STANDARD],
        ["shapes_{split}/{label}/{n}.png"],
        ["training_set/{label}/{n}.png", "test_set/{label}/{n}.png"],
        ["TrainSet/{label}/{n}.BMP", "ValSet/{label}/{n}.BMP"],
        ["{split}2017/{label}/{n}.png"],
        ["train_v2/{label}/{n}.png", "test/{label}/{n}.png"],
        ["archive/v1/{split}/{label}/{n}.png"],
        ["seg_{split}/seg_{split}/{label}/{n}.png"],
        ["{split}/images/{label}/{n}.png"],
        ["{split}/{label}/images/{n}.png"],
        ["{split}/{label}/{label} patient {parity}/{n}.png"],
        ["{label}/{split}/{n}.png"],
        ["data/{label}/{split}/images/{n}.png"],
    ],
    ids=str,
)
def test_layouts_with_splits_give_identical_data(templates):
    path = save_images(*templates)
    assert read_content(path) == read_expected_content()
    assert set(prepare_custom(path).info.classes) == set(CLASSES)


@pytest.mark.parametrize(
    "template",
    [
        "{label}/{n}.png",
        "101_Categories/{label}/{n}.png",
        "train/{label}/{n}.png",
        "shapes_train/{label}/{n}.png",
        "{label}/images/{n}.png",
        "{label}_images/{n}.png",
    ],
)
def test_layouts_without_a_test_split_give_identical_data(template):
    path = save_images(template, None)
    assert read_content(path) == read_expected_content(has_test=False)
    info = prepare_custom(path).info
    assert (info.train_size, info.eval_size) == (12, 3) and "held out" in info.notes[-1]


@pytest.mark.parametrize(
    "names",
    [
        ["bullet_train", "test_tube", "valley"],
        ["valid", "invalid"],
        ["mask", "no_mask", "face", "face_mask"],
        ["class_0", "class_1"],
    ],
)
def test_class_names_that_resemble_splits_or_masks_are_kept(names):
    for index, pixels in enumerate(GRAY[:20]):
        save_image(pixels, ROOT / names[index % len(names)] / f"{index // len(names)}.png")
    info = prepare_custom(ROOT).info
    assert set(info.classes) == set(names) and info.train_size + info.eval_size == 20


@pytest.mark.parametrize(
    ("template", "extra_template"),
    [
        (STANDARD, "val/{label}/{n}.png"),
        (STANDARD, "train_augmented/{label}/{n}.png"),
        (STANDARD, "copy/{split}/{label}/{n}.png"),
        ("seg_{split}/seg_{split}/{label}/{n}.png", "seg_pred/seg_pred/{n}.png"),
        (STANDARD, "{split}/{label}/{n}_mask.png"),
        (STANDARD, "{split}/{label}/{n}_mask_1.png"),
        (STANDARD, "{split}/{label}/masks/{n}.png"),
        ("{split}/{label}/images/{n}.png", "{split}/{label}/masks/m{n}.png"),
        ("images/{split}/{label}/{n}.png", "segmentations/{split}/{label}/{n}.png"),
        ("{split}/{label}/{label}/{n}.png", "{split}/{label}/{label} GT/{n}.png"),
    ],
)
def test_masks_and_unused_splits_are_ignored_with_a_note(template, extra_template):
    save_images(template)
    path = save_images(extra_template, x=255 - GRAY)
    assert read_content(path) == read_expected_content()
    assert prepare_custom(path).info.notes[-1].startswith("ignored 21 files, such as")


@pytest.mark.parametrize("template", ["test/{n}.png", "test/unknown/{n}.png"])
def test_validation_split_replaces_an_unlabelled_test_split(template):
    save_images(None, template)
    path = save_images(STANDARD, "val/{label}/{n}.png")
    assert read_content(path) == read_expected_content()
    assert prepare_custom(path).info.notes[:2] == (
        "test has no labels, so it is not used",
        "the validation split serves as the test split",
    )


def test_test_split_may_have_one_class():
    info = prepare_custom(save_images(STANDARD, "test/café/{n}.png")).info
    assert (info.eval_size, info.majority_fraction) == (6, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_class_names_are_normalized_to_valid_unicode():
    path = save_images(test=None)
    (path / "train/café").rename(path / "train/cafe\u0301")
    (path / "train/train").rename(path / "train/caf\udce9")
    assert set(prepare_custom(path).info.classes) == {"zebra crossing", "café", r"caf\xe9"}


def test_hidden_files_and_link_cycles_are_skipped():
    path = save_images()
    for name in (".DS_Store", "train/café/._img 98.png", "train/café/Thumbs.db", "notes.txt"):
        (path / name).write_text("not an image")
    (path / "train/café/parent").symlink_to("..")
    assert read_content(path) == read_expected_content()
    assert prepare_custom(path).info.notes == ("ignored 2 files, such as notes.txt",)


@pytest.mark.parametrize(
    ("template", "message", "layout"),
    [
        ("{split}/{label}.{n}.png", "have no labels", "SPLIT/LABEL.*.png"),
        ("{split}_{n}_{label}.png", "have no labels", "SPLIT_*_LABEL.png"),
        ("{split}/part{parity}/{label}_{n}.png", "have no labels", "SPLIT/*/LABEL_*"),
        (
            "{split}/site{parity}/{label}/{n}.png",
            r"layout='SPLIT/\*/LABEL/\*\*'",
            "SPLIT/*/LABEL/**",
        ),
        ("{split}/{label}/day{parity}/{n}.png", r"layout='SPLIT/LABEL/\*\*'", "SPLIT/LABEL/**"),
        (
            "v1/{split}/{split}/{label}/{parity}/{n}.png",
            r"'v1/SPLIT/\*/LABEL/",
            "v1/SPLIT/*/LABEL/**",
        ),
        ("site{parity}/{split}/{label}/{n}.png", "several collections", "*/SPLIT/LABEL/*"),
        ("{label}/{split}/video{parity}/{n}.png", "several collections", "LABEL/SPLIT/**"),
        ("{split}_x{parity}/{label}/{n}.png", "between train_x0 and train_x1", "SPLIT_x*/LABEL/*"),
    ],
)
def test_ambiguous_layout_is_refused_until_a_pattern_resolves_it(template, message, layout):
    path = save_images(template)
    with pytest.raises(InputError, match=message):
        prepare_custom(path)
    assert read_content(path, layout=layout) == read_expected_content()


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        (
            ["set_a/{label}/{n}.png", "holdout/{label}/{n}.png"],
            "several of its directories contain",
        ),
        (["test/{label}/{n}.png", "val/{label}/{n}.png"], "several of its directories contain"),
        (["{label}/{n}.png", "copy/{label}/{n}.png"], "copy repeats the directories"),
        (["kind {label}/{n}.png", "unlabeled/{n}.png"], "unlabeled does not look like a class"),
        (["train/{label}/{n}.png", "car/{parity}/{n}.png"], "train does not look like a class"),
        (["images/{n}.png", "depth/{n}.png"], "images does not look like a class"),
        (["shapes_{split}/{n}.png"], "such as shapes_train/.*, have no labels"),
        (["images/{n}.png", "masks/{n}.png"], "such as images/.*, have no labels"),
        ([STANDARD, "test/{label}s/{n}.png"], "no training image has: cafés"),
    ],
)
def test_directories_that_are_not_classes_are_refused(templates, message):
    with pytest.raises(InputError, match=message):
        prepare_custom(save_images(*templates))


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("LABEL/*.jpg", "matches no image, such as test/"),
        ("LABEL/LABEL/*", "at most one LABEL"),
        ("*/*/SPLIT.png", "has no training split among"),
    ],
)
def test_invalid_layout_names_the_cause(layout, message):
    with pytest.raises(InputError, match=message):
        prepare_custom(save_images(), layout=layout)
