"""Records whose answers are known, for the tasks that a study plans."""

import csv
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from unittest import mock

from matplotlib.figure import Figure

from helpers import RESULTS
from sd_repro.experiments.cli.composer import Composer
from sd_repro.experiments.cli.composition import Composition
from sd_repro.experiments.report.writing import render_study, write_study
from sd_repro.experiments.storage.record_files import write_record
from sd_repro.experiments.storage.records import (
    DataInfo,
    EpochMetrics,
    MeasurementRecord,
    Provenance,
    RunRecord,
    format_run_name,
)
from sd_repro.experiments.storage.store import ResultStore
from sd_repro.experiments.studies.catalogue import plan_study

CHANCE_ERROR = 90.0
COMPOSER = Composer()  # shared, because it caches the options that it has composed
VERSIONS = ResultStore(Path(__file__))  # holds no records, and caches the code versions
USER_DIRECTORY = Path("mine")


def compose_options(*overrides):
    composer = Composer([USER_DIRECTORY]) if USER_DIRECTORY.exists() else COMPOSER
    return Composition(composer.compose("reproduce", overrides), composer).parse_study_options()


def plan(*overrides):
    return plan_study(compose_options(*overrides), ResultStore(RESULTS))


def list_configs(*overrides):
    return [task.config for task in plan(*overrides).tasks]


def render(study, *overrides):
    return render_study(compose_options(f"study={study}", *overrides), ResultStore(RESULTS))[study]


def write(*overrides):
    """Write a study's files, with empty images, which take most of the time."""
    with mock.patch("sd_repro.experiments.report.formats.render_images", return_value={"png": b""}):
        return write_study(compose_options(*overrides), ResultStore(RESULTS))


def draw(output):
    figure = Figure()
    output.draw(figure)
    return figure


def list_texts(table):
    return [[cell.text for cell in row] for row in table.list_cells()[1:]]


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def write_user_regularizer(name, text):
    path = USER_DIRECTORY / "regularizer" / f"{name}.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_fake_record(
    config, errors, unofficial=None, stochastic_error=None, fingerprint="data", **origin
):
    """`errors` is the final error, one error for each epoch, or None if the run diverged."""
    curve = errors if isinstance(errors, list) else [errors] * config.epochs
    data = DataInfo(fingerprint, 8, 2, 1, tuple("abcdefghij"), unofficial, ())
    code = VERSIONS.get_run_version(config).name
    origin = {"code": code, "device": "cpu", "threads": 1, "precision": "float32"} | origin
    provenance = Provenance(data, commit=None, versions={}, **origin)
    name = format_run_name(config, fingerprint, provenance.code, provenance.precision)
    history = tuple(EpochMetrics(0.5, 0.5, error, 0.5, 0.5, 0.5) for error in curve)
    record = RunRecord(
        name, config, stochastic_error or curve[-1], provenance, history, datetime.now(UTC)
    )
    write_record(RESULTS / "runs" / f"{name}.json", record)
    return record


def write_fake_measurement(task, values, error=10.0):
    run, measurement = write_fake_record(task.config, error), task.measurement
    provenance = replace(run.provenance, code=VERSIONS.measurement_version.name)
    record = MeasurementRecord(
        measurement.kind, measurement.options, run.name, run.config, provenance, values, run.date
    )
    write_record(RESULTS / "measurements" / f"{task.key}.json", record)
