"""sd-predict, against the loaded model on images that torchvision converts."""

import contextlib
import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.functional import pil_to_tensor

from helpers import RESULTS, SMOKE, run_cli, run_cli_checked
from sd_repro import load_model
from sd_repro.experiments.cli import main
from sd_repro.experiments.cli.predict import predict
from sd_repro.experiments.inference import prediction
from spectral_dropout import mc_predict

CLASSES = ("=1+1", 'a "b", c')


@pytest.fixture(autouse=True)
def _register_command(monkeypatch):
    monkeypatch.setattr(main, "predict", predict, raising=False)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Holds `photos`, of several shapes, and a run on them."""
    random = np.random.default_rng(0)
    with contextlib.chdir(tmp_path_factory.mktemp("run")):
        for index in range(12):
            path = Path("photos", CLASSES[index % 2], f"{index:02}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            shape = (20, 50, 3) if index < 8 else (40, 40)
            Image.fromarray(random.integers(0, 200, shape, dtype=np.uint8)).save(path)
        run_cli_checked("train", "dataset=custom", "dataset.path=photos", "epochs=2", "device=cpu")
        return Path.cwd()


def find_checkpoint(directory=Path()):
    return next((directory / RESULTS).glob("checkpoints/*.pt"))


def run_predict(*arguments):
    result = run_cli_checked("predict", *arguments, "--device=cpu")
    return list(csv.DictReader(io.StringIO(result.stdout))), result.stderr


def test_rows_equal_the_loaded_model(directory, monkeypatch):
    monkeypatch.setattr(prediction, "BATCH_SIZE", 5)
    rows, _ = run_predict(find_checkpoint(directory), directory / "photos", "--samples=400")
    assert [row["file"] for row in rows] == sorted(map(str, directory.rglob("*.png")))
    model = load_model(find_checkpoint(directory))
    for row in rows:
        image = pil_to_tensor(Image.open(row["file"]))[None]
        probability, index = model(image)[0].softmax(0).max(0)
        assert row["class"] == model.classes[index].replace("=", "'=")
        assert float(row["probability"]) == pytest.approx(probability.item(), abs=1e-3)
        variance = mc_predict(model.network, model.preprocess(image), 400).variance.item()
        assert float(row["uncertainty"]) == pytest.approx(variance, rel=0.4)


def test_output_repeats_and_sampling_is_optional(directory):
    arguments = find_checkpoint(directory), next(directory.rglob("*.png"))
    [row], _ = run_predict(*arguments)
    torch.rand(1)
    assert run_predict(*arguments)[0] == [row]
    assert run_predict(*arguments, "--samples=0")[0] == [row | {"uncertainty": ""}]


def test_users_regularizer_samples_once_it_is_allowed(directory):
    Path("mine/regularizer").mkdir(parents=True)
    Path("mine/regularizer/jitter.yaml").write_text("_target_: jitter.Jitter")
    Path("mine/jitter.py").write_text(
        "import torch\n"
        "class Jitter(torch.nn.Module):\n"
        "    def forward(self, x): return x + self.training * torch.randn_like(x)\n"
    )
    run_cli_checked("train", *SMOKE, "-cd", "mine", "regularizer=jitter")
    arguments = find_checkpoint(), directory / "photos"
    refused = run_cli("predict", *arguments)
    assert refused.status == 2 and "'jitter.Jitter'" in refused.stderr
    rows, _ = run_predict(*arguments, "--allow=jitter.Jitter", "-cd", "mine")
    assert all(float(row["uncertainty"]) > 0 for row in rows)


def test_model_of_float_arrays_takes_only_files_on_their_scale(directory):
    x = np.random.default_rng(0).random((10, 8, 8), dtype=np.float32)
    np.savez("set.npz", x=x, y=np.arange(10) % 2)
    custom = ("dataset=custom", "dataset.path=set.npz", "regularizer=none")
    run_cli_checked("train", *custom, "epochs=1", "device=cpu")
    Image.fromarray(x[0]).save("float.tiff")
    [row], stderr = run_predict(find_checkpoint(), "float.tiff")
    expected = load_model(find_checkpoint())(torch.from_numpy(x[:1, None])).softmax(1).max()
    assert float(row["probability"]) == pytest.approx(expected.item(), abs=1e-4)
    assert row["uncertainty"] == "" and "no layer that samples" in stderr
    refused = run_cli("predict", find_checkpoint(), directory / "photos")
    assert refused.status == 2 and "has pixels from 0 to 199" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.png"], "absent.png does not exist"),
        (["."], "holds no image files"),
        (["notes.txt"], "cannot read the image notes.txt"),
        (["notes.txt", "--samples=-1"], "--samples must be an integer of at least 0, got -1"),
    ],
)
def test_invalid_input_is_named(directory, arguments, message):
    Path("notes.txt").write_text("no image")
    result = run_cli("predict", find_checkpoint(directory), *arguments)
    assert result.status == 2 and message in result.stderr and not result.stdout
