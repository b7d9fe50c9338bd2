"""A few steps of each model and regularizer, whose stored losses define the numerics version."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from sd_repro.experiments.api import Workspace
from sd_repro.experiments.cli.composer import Composer
from sd_repro.experiments.cli.composition import compose
from sd_repro.experiments.config.tasks import Measurement, Task
from sd_repro.experiments.data.preprocessing import RECIPES, preprocess

GOLDEN_PATH = Path(__file__).parents[1] / "tests/fixtures/golden.json"
RELATIVE_TOLERANCE = 2e-4  # CPUs and versions of torch round differently

# Two epochs of two full batches and a short one.
BASE_OVERRIDES = ("profile=smoke", "device=cpu", "batch_size=8", "lr=0.003", "dataset=cifar10")
SAMPLING, SPECTRUM = Measurement("sampling", 10), Measurement("spectrum", 10)
SKIPPED_MODELS = ("resnet164", "resnet18")  # a deeper resnet, and torchvision's
MEASURED_CASE = "model=lenet"


@dataclass(frozen=True)
class GoldenValues:
    version: int
    cases: dict[str, list[float]]


def list_cases() -> list[str]:
    """Each case is the overrides of a run, or the name of a preprocessing recipe."""
    composer = Composer()
    models = [
        f"model={name}" for name in composer.list_options("model") if name not in SKIPPED_MODELS
    ]
    unclipped = [f"regularizer={name}" for name in composer.list_options("regularizer")]
    unclipped += [f"{model} regularizer=dropout" for model in models]
    unclipped += [f"regularizer.transform={name}" for name in ("hyper1d", "spatial2d")]
    unclipped += [
        "regularizer.tau=0.3",
        "augment.flip=true augment.crop=2",
        "dataset=mnist split=val",
    ]
    models += ["optimizer=adamw schedule=cosine label_smoothing=0.1", "schedule=constant"]
    # Batches of this size take the Fourier path of the convolutions.
    large_batch = "regularizer=dropout batch_size=32 profile.generated_images=64"
    models += [f"{case} {large_batch}" for case in ("dataset=mnist", "model=nin")]
    return [*models, *(f"{case} max_grad_norm=null" for case in unclipped), *RECIPES]


def compute_case(case: str) -> list[float]:
    return _compute_recipe(case) if case in RECIPES else _compute_run(case)


def _compute_recipe(recipe: str) -> list[float]:
    """The mean magnitude of each preprocessed evaluation image."""
    pixels = np.random.RandomState(0).randint(0, 256, (1203, 8, 8, 1)).astype(np.uint8)
    _, images, _ = preprocess(recipe, pixels[3:], pixels[:3])
    return [float(np.abs(image).mean(dtype=np.float64)) for image in images]


def _compute_run(case: str) -> list[float]:
    """Each epoch's loss and retained fraction, through the same path as sd-train."""
    with tempfile.TemporaryDirectory() as directory:
        directories = [f"results_dir={directory}", f"data_dir={directory}"]
        job = compose("train", [*BASE_OVERRIDES, *case.split(), *directories])
        config, workspace = job.parse_run_config(), Workspace(job.parse_runtime_options(0))
        measurements = [SAMPLING, SPECTRUM] if case == MEASURED_CASE else []
        workspace.runner.run_tasks([Task(config, each) for each in (None, *measurements)])
        workspace.runner.report_unfinished()
        [run] = workspace.store.list_runs(config)
        values = [value or 0.0 for e in run.history for value in (e.train_loss, e.retained)]
        if measurements:
            [sampling], [spectrum] = (
                workspace.store.list_measurements(config, m) for m in measurements
            )
            values += [sampling.values.deterministic.nll, sampling.values.sampled[-1].nll]
            values += [sampling.values.uncertainty.wrong or 0.0, spectrum.values.power[50]]
        return values


def is_close(actual: list[float], expected: list[float]) -> bool:
    return len(actual) == len(expected) and np.allclose(actual, expected, RELATIVE_TOLERANCE, 0)


def read_golden_values() -> GoldenValues:
    return msgspec.json.decode(GOLDEN_PATH.read_bytes(), type=GoldenValues)
