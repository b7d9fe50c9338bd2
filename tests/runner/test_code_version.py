"""A record answers a run only if the same numerics produced it."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import sd_repro
from helpers import ROOT, SMOKE, read_run_files, run_cli_checked
from scripts import golden, lock
from sd_repro.experiments.storage.code_version import hash_locked_modules, read_lock
from sd_repro.experiments.storage.sources import compute_source_hash

PINNED_SOURCE = '''\
import math
from os import path


def root(x, *, power=2):
    """Docstrings do not count."""
    return [math.sqrt(n) ** power for n in x if path.exists(f"{n:>3}")]
'''
SCALING_LAYER = """
from torch import nn
{header}
class Layer(nn.Dropout):
    def __init__(self, p, table=None):
        super().__init__(p)
    def forward(self, x):
        return x * SCALE
"""


@pytest.fixture(autouse=True)
def _isolated_imports(tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "dont_write_bytecode", True
    )  # bytecode ignores an edit within a second
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("edited")]:
        del sys.modules[name]


def write_layer(header, path="edited.py"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(SCALING_LAYER.format(header=header))
    importlib.invalidate_caches()


def train_layer(*overrides, target="edited.Layer"):
    return sd_repro.train(
        *SMOKE, "regularizer=dropout", f"regularizer._target_={target}", *overrides
    )


def test_lock_is_up_to_date():
    assert read_lock().modules == hash_locked_modules(), "run `make lock`"
    assert read_lock().version == golden.read_golden_values().version


@pytest.mark.parametrize("case", golden.list_cases())
def test_golden_values(case):
    expected = golden.read_golden_values().cases[case]
    assert golden.compute_case(case) == pytest.approx(expected, rel=golden.RELATIVE_TOLERANCE)


def test_make_lock_demands_a_new_version_when_results_change(tmp_path, monkeypatch):
    monkeypatch.setattr(golden, "GOLDEN_PATH", Path(shutil.copy(golden.GOLDEN_PATH, tmp_path)))
    monkeypatch.setattr(lock, "LOCK_PATH", tmp_path / "numerics.lock")
    monkeypatch.setattr(golden, "list_cases", lambda: ["regularizer=none max_grad_norm=null"])
    lock.refresh_lock(None)
    monkeypatch.setattr(golden, "BASE_OVERRIDES", (*golden.BASE_OVERRIDES, "momentum=0.5"))
    new_version = read_lock().version + 1
    with pytest.raises(SystemExit, match=f"make lock VERSION={new_version}"):
        lock.refresh_lock(None)
    lock.refresh_lock(new_version)
    assert f'"version": {new_version}' in lock.LOCK_PATH.read_text()


def test_only_an_edit_to_a_locked_module_of_the_run_changes_its_version():
    for name in ("sd_repro", "models", "experiments", "configs", "spectral_dropout"):
        is_nested = name in ("models", "experiments", "configs")
        shutil.copytree(ROOT / name, Path("site-packages", "sd_repro" if is_nested else "", name))
    script = """if True:
        import pathlib, sys
        sys.meta_path[:] = [f for f in sys.meta_path if "editable" not in str(f).lower()]
        from sd_repro.experiments.cli.composition import compose_run_config
        from sd_repro.experiments.storage.code_version import compute_run_version
        config = compose_run_config()
        for name in sys.argv[1:]:
            path = pathlib.Path("site-packages/sd_repro", name)
            source = path.read_text()
            path.write_text(source + "EDITED = 1")
            print(compute_run_version(config).name)
            path.write_text(source)
        assert "torch" not in sys.modules
    """
    unrelated = ["experiments/errors.py", "models/nin.py"]
    related = ["experiments/execution/job.py", "experiments/data/cache.py", "models/lenet.py"]
    names = subprocess.check_output(
        [sys.executable, "-c", script, *unrelated, *related],
        env=os.environ | {"PYTHONPATH": "site-packages"},
        text=True,
    ).split()
    assert names[:2] == [f"v{read_lock().version}"] * 2 and len(set(names[1:])) == 4


def test_hash_is_that_of_python_3_11():
    Path("pinned.py").write_text(PINNED_SOURCE)
    assert compute_source_hash(["pinned.root"]) == "01fe4c81681a0ccc"


def test_edited_module_is_retrained_and_an_undone_edit_is_not():
    write_layer("SCALE = 1")
    original = train_layer()
    write_layer('"""A docstring."""\nSCALE = 1  # and a comment')
    assert train_layer() == original
    write_layer("SCALE = 2")
    assert train_layer("stale=keep") == original
    assert train_layer()["history"][0]["train_loss"] != original["history"][0]["train_loss"]
    write_layer("SCALE = 1")
    assert train_layer() == original and len(read_run_files()) == 2
    assert sd_repro.load_runs().code.tolist() == [original["provenance"]["code"]]


def test_module_edited_after_its_import_trains_as_it_is_on_the_disk():
    write_layer("SCALE = 1")
    importlib.import_module("edited")
    write_layer("SCALE = 0")
    assert train_layer()["history"][0]["train_loss"] == pytest.approx(2.302585)  # log(10)


def test_edit_to_a_package_initializer_is_detected():
    write_layer("import edited_package.sub\nSCALE = edited_package.SCALE")
    Path("edited_package").mkdir()
    Path("edited_package/sub.py").write_text(
        "try:\n    from . import absent\nexcept ImportError: pass"
    )
    losses = []
    for scale in (1, 0):
        Path("edited_package/__init__.py").write_text(f"SCALE = {scale}")
        losses.append(train_layer()["history"][0]["train_loss"])
    assert losses[0] != losses[1] == pytest.approx(2.302585)


def test_edit_to_a_file_that_the_config_names_is_detected():
    write_layer("SCALE = 1")
    for content in ("a", "b", "a"):
        Path("table.txt").write_text(content)
        train_layer("+regularizer.table=table.txt")
    assert len(read_run_files()) == 2


def test_each_precision_has_its_own_run():
    for precision in ("bfloat16", "auto", "float32", "bfloat16"):
        run_cli_checked("train", *SMOKE, "regularizer=none", f"precision={precision}")
    runs = {run["provenance"]["precision"]: run for run in read_run_files()}
    losses = [runs[name]["history"][-1]["train_loss"] for name in ("float32", "bfloat16")]
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)
    assert len(read_run_files()) == len(sd_repro.load_runs()) == 2
