"""Rendering a study from its records, and writing its files."""

import json
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.options import StudyOptions
from ..config.tasks import deduplicate_tasks
from ..storage.files import write_atomically
from ..storage.store import ResultStore
from ..studies.catalogue import STUDIES, create_factory, list_study_groups
from ..studies.factory import GroupFactory
from ..studies.groups import Groups, RunGroup, list_models, load_groups, select_model
from ..studies.output import Completion, Output
from ..tuning.choices_file import FILE_NAME, read_choices, save_choices
from .document import Report
from .formats import format_markdown, render_files
from .page import format_html

UNCLIPPED_NOTICE = (
    "The results directory holds runs that were trained without gradient clipping: "
    "add max_grad_norm=null to show them."
)


@dataclass(frozen=True)
class WrittenStudy:
    markdown: str  # what to print; empty for `all` and `report`
    paths: list[Path]


def render_study(options: StudyOptions, store: ResultStore) -> dict[str, Output]:
    """The outputs by name, as the records stand. Nothing is written."""
    return _render_outputs(create_factory(options, store), store)


def write_study(options: StudyOptions, store: ResultStore) -> WrittenStudy:
    """Write the outputs, and for `all` and `report` the report. Tuning saves its choices."""
    factory, directory = create_factory(options, store), options.output_directory
    if options.train and factory.tuning.unsaved:
        save_choices(directory / FILE_NAME, factory.tuning.unsaved)
    outputs = _render_outputs(factory, store)
    files: dict[str, bytes] = {}
    for name, output in outputs.items():
        if output.has_records or name == options.name:
            files |= render_files(name, output)
    if options.name in outputs:
        markdown, listed_names = format_markdown(outputs[options.name]), list(files)
    else:
        has_paper_budget = directory.name == "paper" and not options.overrides
        text = Report(outputs, has_paper_budget).format_markdown()
        files |= {"report.md": text.encode(), "report.html": format_html(text, files).encode()}
        is_hidden = any(UNCLIPPED_NOTICE in output.notices for output in outputs.values())
        markdown, listed_names = UNCLIPPED_NOTICE if is_hidden else "", ["report.md", "report.html"]
    for name, content in files.items():
        write_atomically(directory / name, content)
    return WrittenStudy(markdown, [directory / name for name in listed_names])


def _load_groups(factory: GroupFactory, store: ResultStore) -> dict[str, Groups]:
    return {name: load_groups(each, store) for name, each in list_study_groups(factory).items()}


def _render_outputs(factory: GroupFactory, store: ResultStore) -> dict[str, Output]:
    overrides = " ".join(
        f"{key}={_format_override(value)}" for key, value in factory.options.overrides.items()
    )
    defaults = read_choices(factory.options.unclipped_choices, factory.options.builder)
    unclipped_factory = replace(factory, tuning=replace(factory.tuning, defaults=defaults))
    outputs = {}
    for name, groups in _load_groups(factory, store).items():
        output = STUDIES[name].render(groups)
        notices = [f"Overrides: {overrides}."] if overrides else []
        if not output.has_records:
            output = replace(output, tables=(), remarks=())
            unclipped_groups = STUDIES[name].list_groups(unclipped_factory).values()
            if any(_has_unclipped(each, store) for each in unclipped_groups):
                notices.append(UNCLIPPED_NOTICE)
        rows = output.data or [group.create_csv_row() for group in groups.values()]
        data = [row | {"overrides": overrides} for row in rows]
        completions = _list_completions(name, output.groups, factory.options, store)
        outputs[name] = replace(output, data=data, notices=notices, completions=completions)
    return outputs


def _format_override(value: object) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _has_unclipped(group: RunGroup, store: ResultStore) -> bool:
    config = replace(group.config, max_grad_norm=None)
    has_records = bool(replace(group, config=config).load_records(store).records)
    return has_records or bool(group.fallback and _has_unclipped(group.fallback, store))


def _list_completions(
    name: str, groups: Groups, options: StudyOptions, store: ResultStore
) -> list[Completion]:
    """For each network that lacks runs in the study `name`, the command that trains them."""
    if name == "tune":  # its command trains the whole budget, which may exceed the saved one
        factory = create_factory(replace(options, name=name, train=True, models=None), store)
        groups = _load_groups(factory, store)[name]
    completions, models = [], list_models(groups)
    for model in models:
        members = list(select_model(groups, model).values())
        if tasks := deduplicate_tasks(t for group in members for t in group.list_missing_tasks()):
            arguments = [f"study={name}", *options.portable_arguments]
            arguments += [f"models=[{model}]"] if len(models) > 1 else []
            if name == "tune" and options.datasets is not None:
                arguments.append(f"datasets=[{','.join(options.datasets)}]")
            state = "is incomplete" if any(group.records for group in members) else "has no runs"
            subject = f"{members[0].config.model.meta.label} {state}"
            completions.append(Completion(subject, shlex.join(["sd-reproduce", *arguments]), tasks))
    return completions
