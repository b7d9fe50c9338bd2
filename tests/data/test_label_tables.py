"""Images whose labels are in CSV files."""

import pytest
from sample_data import (
    CLASSES,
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

from sd_repro.experiments.data import table_rows
from sd_repro.experiments.errors import InputError

TRAIN, TEST, ALL = range(TRAIN_SIZE), range(TRAIN_SIZE, 21), range(21)


def save_table(name, header, row_template, indices=ALL, newline="\n"):
    rows = [row_template.format(index=i, **format_fields(i)) for i in indices]
    (ROOT / name).parent.mkdir(exist_ok=True)
    (ROOT / name).write_bytes(newline.join([header, *rows]).encode())


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("file_name,label,split", "images/{n}.png,{label},{split}"),
        ("Image,Image,Annotation\nfile,split,label", "{n}.png,{split},{label}"),
        ("id,breed,split", "{n},{label},{split}"),
        (",Set,ClassId,width,path", r"{index},{split},{label},9,..\input\images\{n}.png"),
        ("\ufeffimage;size;class;split", '{n}.png;1,5;"{label}";{split}'),
        ("image\tlabel\tsplit", "./{n}.png\t{label}\t{split}"),
        ("Exported labels,,\n\nimage, label, split", "{n}.png, {label} , {split}\r\n,,"),
    ],
)
def test_table_with_a_split_column_gives_identical_data(header, row):
    path = save_images("images/{n}.png")
    save_table("metadata.csv", header, row)
    assert read_content(path) == read_expected_content()
    assert set(prepare_custom(path).info.classes) == set(CLASSES)


@pytest.mark.parametrize(
    ("template", "table"),
    [
        ("images/{n}.png", "{}.csv"),
        ("{split}/{n}.png", "{}/metadata.csv"),
        ("{split}/{n}.png", "meta/{}Labels.csv"),
    ],
)
@pytest.mark.parametrize("header", ["image,label", ""])
def test_table_per_split_gives_identical_data(template, table, header):
    path = save_images(template)
    save_table(table.format("train"), header, "{n}.png,{label}", TRAIN)
    save_table(table.format("test"), header, "{n}.png,{label}", TEST)
    assert read_content(path) == read_expected_content()


def test_test_images_never_take_training_labels_or_dummy_labels():
    path = save_images("train/{n}.png", None)
    for index in TEST:
        save_image(GRAY[index], path / f"test/{index + 75}.png")  # the names of training images
    save_table("train.csv", "id,label", "{n},{label}", TRAIN)
    save_table("sample_submission.csv", "id,label", "test/{n},café", range(4, 10))
    assert read_content(path) == read_expected_content(has_test=False)


def test_table_labels_a_flat_test_split_beside_class_directories():
    path = save_images(test="Test/{n}.png")
    save_table("Test.csv", "Width,ClassId,Path", "9,{label},Test/{n}.png", TEST)
    assert read_content(path) == read_expected_content()


def test_label_column_selects_among_several():
    path = save_images("images_part_{parity}/{n}.png", None)
    save_table("metadata.csv", "image_id,dx,sex", "{n},{label},{parity}")
    with pytest.raises(InputError, match=r"dataset\.label_column .* dx, sex"):
        prepare_custom(path)
    with pytest.raises(InputError, match="the column 'age'"):
        prepare_custom(path, label_column="age")
    assert read_content(path, label_column="dx") == read_expected_content(has_test=False)
    note = "labels are from column 'dx' of metadata.csv, without 6 rows with no image or no label"
    assert prepare_custom(path, label_column="dx").info.notes[0] == note


def test_layout_without_a_label_selects_the_images_for_a_table():
    save_images("thumbnails/{split}/{n}.png", x=GRAY[:, :4])
    path = save_images("full/{split}/{n}.png")
    save_table("labels.csv", "image,label", "{n}.png,{label}")
    assert read_content(path, layout="full/SPLIT/*") == read_expected_content()
    with pytest.raises(InputError, match="label_column must be null"):
        prepare_custom(path, layout="full/LABEL/*", label_column="label")


def test_edited_table_is_read_again():
    path = save_images("{n}.png")
    for label, expected in (("{label}", set(CLASSES)), ("{parity}.0", {"0", "1"})):
        save_table("labels.csv", "image,label", f"{{n}}.png,{label}")
        assert set(prepare_custom(path).info.classes) == expected


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("image,label", "{n}.png,{label}\n{n}.png,other", "99.png has two labels"),
        ("image,label,split", "{n}.png,a,train\n{n}.png,a,test", "is in both train and test"),
        ("image,label,split", "{n}.png,a,train\n{n}.png,a,spare", "unknown split 'spare'"),
        ("image,age", "{n}.png,{index}.5", "fractions, such as 0.5"),
        ("image,label,width", "{n}.png,,{parity}", "have no labels"),
        ("image,label", "{n}.jpg,{label}", "have no labels"),
        ("image,label", '{n}.png,"{label}', r"cannot read .*labels\.csv as CSV"),
        ("", "{n}.png,{label},{parity}", "in a header row"),
    ],
)
def test_invalid_table_names_the_cause(header, row, message):
    path = save_images("{n}.png")
    save_table("labels.csv", header, row)
    with pytest.raises(InputError, match=message):
        prepare_custom(path)


def test_name_that_matches_two_images_is_refused():
    save_images("{n}.bmp")
    path = save_images("{n}.png")
    save_table("labels.csv", "id,label", "{n},{label}")
    with pytest.raises(InputError, match="'99' matches both"):
        prepare_custom(path)


def test_table_that_contradicts_the_directories_is_refused():
    path = save_images("patient{parity}/{n}.png", None)
    save_table("metadata.csv", "image,label", "{n},{label}")
    with pytest.raises(InputError, match=r"patient0, patient1 .* contradict .*'label' of metadata"):
        prepare_custom(path)
    assert read_content(path, label_column="label") == read_expected_content(has_test=False)


@pytest.mark.parametrize(
    ("header", "row"),
    [("image,class", "{n},c-{label}"), ("image,caption", "{n},text {index}"), ("image", '"{n}')],
)
def test_other_tables_leave_class_directories_in_effect(header, row):
    path = save_images()
    save_table("metadata.csv", header, row.replace("{n}", "img {n}.png"))
    assert read_content(path) == read_expected_content()


def test_class_list_is_not_matched_with_numeric_file_names():
    path = save_images("{n}.png", None)
    save_table("labels.csv", "id,label", "{n},{label}", TRAIN)
    save_table("classes.csv", "id,name", "{n},class {index}", range(3))
    assert read_content(path) == read_expected_content(has_test=False)


def test_table_over_the_limit_is_refused(monkeypatch):
    path = save_images("{n}.png")
    save_table("labels.csv", "id,label", "{n},{label}")
    monkeypatch.setattr(table_rows, "MAX_TABLE_BYTES", 100)
    with pytest.raises(InputError, match=r"labels\.csv is over the limit"):
        prepare_custom(path)
