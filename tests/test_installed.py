"""The package as users get it, and the examples in its docs."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import BIN, ROOT

DOCS = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCES = ("spectral_dropout", "sd_repro", "models", "experiments", "configs", "hydra_plugins")


def run_checked(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def list_code_blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / name).read_text(), re.S)


@pytest.mark.parametrize("name", ["README.md", "docs/library.md"])
def test_the_python_examples_run(name):
    examples, namespace = list_code_blocks(name, "python"), {}
    for example in examples:
        exec(example, namespace)
    assert examples


def test_link_targets_exist():
    for doc in DOCS:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", doc.read_text()):
            assert (doc.parent / target).exists(), (doc, target)


def test_a_wheel_from_the_sdist_takes_a_researchers_own_regularizer(tmp_path):
    for name in (*SOURCES, "pyproject.toml", "README.md", "LICENSE"):
        Path("source").mkdir(exist_ok=True)
        (shutil.copytree if name in SOURCES else shutil.copy)(ROOT / name, f"source/{name}")
    run_checked(sys.executable, "-m", "build", "--no-isolation", "--outdir=dist", "source")
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target=site"]
    run_checked(*pip, *Path("dist").glob("*.whl"))
    installed = {path.name for path in Path("site").iterdir() if "dist-info" not in path.name}
    assert installed == {"bin", "hydra_plugins", "sd_repro", "spectral_dropout"}

    site, workspace = tmp_path / "site", tmp_path / "workspace"
    options = {"cwd": workspace, "env": os.environ | {"PYTHONPATH": str(site)}}
    for language in ("python", "yaml"):  # each file's first line names it
        example = list_code_blocks("docs/extending.md", language)[0]
        path = workspace / example.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(example)
    script = "import sd_repro.experiments as e; print(e.__file__)"
    assert run_checked(sys.executable, "-c", script, **options).startswith(str(site))
    outputs = []
    for line in list_code_blocks("docs/extending.md", "sh")[0].splitlines():
        command, *arguments = shlex.split(line.replace("=short", "=smoke").replace("trials=8", ""))
        outputs.append(run_checked(site / "bin" / command, *arguments, **options))
    assert re.search(r"^0.1 +[\d.]+ ±", outputs[2], re.M)
    assert "Gaussian noise" in (workspace / "results/local/smoke/tune.tex").read_text()
    assert all((workspace / f"report/summary.{suffix}").exists() for suffix in ("tex", "png"))


def test_make_refuses_an_older_python_and_creates_nothing():
    Path("sitecustomize.py").write_text("import sys; sys.version_info = (3, 11, 0)")
    environment = {"PATH": f"{BIN}:{os.environ['PATH']}", "PYTHONPATH": str(Path.cwd())}
    command = ["make", "-f", ROOT / "Makefile", "demo"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode and "Python 3.15 is required" in process.stderr
    assert not Path(".venv").exists()
