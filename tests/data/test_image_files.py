"""Image file formats and bit depths."""

import os

import numpy as np
import pytest
from PIL import Image
from sample_data import (
    COLOR,
    GRAY,
    ROOT,
    TRAIN_SIZE,
    format_fields,
    prepare_custom,
    read_content,
    read_expected_content,
    save_image,
    save_images,
)

from sd_repro.experiments.data import directories, image_files, readers
from sd_repro.experiments.errors import InputError

GRAY_16_BIT = GRAY.astype(np.uint16) * 257


@pytest.mark.parametrize("suffix", ["bmp", "tiff", "tga", "jp2", "qoi", "ppm", "PNG"])
def test_lossless_formats_give_identical_data(suffix):
    path = save_images("{split}/{label}/{n}." + suffix, x=COLOR[:, :12, :9])
    assert read_content(path) == read_expected_content(COLOR[:, :12, :9])


@pytest.mark.parametrize("suffix", ["avif", "jpg", "webp", "gif"])
def test_lossy_formats_give_the_pixels_that_pillow_decodes(suffix):
    path = save_images("{split}/{label}/{n}." + suffix)
    files = sorted(path.rglob(f"*.{suffix}"), key=lambda file: file.name, reverse=True)
    decoded = np.array([Image.open(file).convert("RGB") for file in files])
    assert read_content(path) == read_expected_content(decoded)


@pytest.mark.parametrize(
    ("train_formats", "test_formats"),
    [
        (["pgm16", "png16", "tif16", "png8", "pgm8"], ["pgm16", "png8"]),
        (["pgm16"], ["png16", "png8"]),
        (["png8"], ["pgm16"]),
    ],
)
def test_bit_depths_are_on_one_scale(train_formats, test_formats):
    for index in range(21):
        formats = train_formats if index < TRAIN_SIZE else test_formats
        name = formats[index % len(formats)]
        path = ROOT / "{split}/{label}/{n}.".format(**format_fields(index))
        pixels = (GRAY_16_BIT if name.endswith("16") else GRAY)[index]
        save_image(pixels, path.with_name(path.name + name[:3]))
    assert read_content(ROOT) == read_expected_content()


def test_float_files_are_read_alone_and_refused_beside_integer_files():
    path = save_images("{split}/{label}/{n}.tif", x=(GRAY / 255).astype(np.float32))
    assert read_content(path) == read_expected_content()
    save_image(GRAY[0], path / "train/café/extra.png")
    with pytest.raises(InputError, match=r"\.tif has 32-bit pixels.*extra\.png has 8-bit"):
        prepare_custom(path)


def test_exif_rotation_and_opaque_alpha_change_nothing():
    path = save_images()
    rotated, opaque = sorted(path.glob("train/café/*.png"))[:2]
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(rotated).rotate(90, expand=True).save(rotated, exif=exif)
    Image.open(opaque).convert("RGBA").save(opaque)
    assert read_content(path) == read_expected_content()


def test_shape_spans_the_smallest_and_the_largest_image():
    save_image(COLOR[0], save_images() / "train/café/large.png")
    assert prepare_custom(ROOT).info.image_shape == "12x9x3 to 40x50x3"


def test_validation_never_opens_the_test_images():
    for file in save_images().glob("test/*/*"):
        file.write_text("damaged")
    assert prepare_custom(ROOT, "val").info.eval_size == 3


def test_damaged_image_is_named():
    os.truncate(save_images() / "train/café/img 98.png", 60)
    with pytest.raises(InputError, match=r"cannot read the image .*img 98\.png"):
        prepare_custom(ROOT)


def test_unsupported_photo_is_named():
    (save_images() / "train/café/IMG_1.HEIC").touch()
    with pytest.raises(InputError, match=r"IMG_1\.HEIC: \.HEIC is not supported"):
        prepare_custom(ROOT)


@pytest.mark.parametrize(
    ("module", "limit"),
    [(readers, "MAX_IMAGES"), (directories, "MAX_FILES"), (image_files, "MAX_PIXELS")],
)
def test_input_over_a_limit_is_refused_before_decoding(module, limit, monkeypatch):
    for file in save_images().rglob("*.png"):
        os.truncate(file, 60)  # the header remains
    monkeypatch.setattr(module, limit, 12)
    with pytest.raises(InputError, match="the limit of 12"):
        prepare_custom(ROOT)
