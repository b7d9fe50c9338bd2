"""The results at the paper's budget in order of value, and training those that are missing."""

from collections.abc import Sequence
from typing import NamedTuple

from sd_repro.experiments.api import Workspace, list_study_tasks
from sd_repro.experiments.cli.composition import compose_study_options
from sd_repro.experiments.config.options import StudyOptions
from sd_repro.experiments.config.tasks import Task
from sd_repro.experiments.formatting import format_duration
from sd_repro.experiments.report.writing import write_study
from sd_repro.experiments.tuning.choices_file import FILE_NAME

from ..timing import print_table


class Stage(NamedTuple):
    overrides: str
    with_flips: bool = False


STAGES = [
    Stage("study=tune models=[lenet] datasets=[mnist,cifar10] seeds=[0]"),
    *(Stage(f"study={name} models=[lenet]") for name in ("table2", "table4", "figure8")),
    Stage("study=tune models=[nin] datasets=[cifar10] seeds=[0] trials=4"),
    *(Stage(f"study={name} models=[nin] seeds=[0]") for name in ("table4", "table6")),
    Stage("study=table3"),
    *(
        Stage(f"study={name} models=[lenet] seeds=[0]")
        for name in ("figure5", "figure6", "controls")
    ),
    Stage("study=readings seeds=[0]", with_flips=True),
    Stage("study=overhead"),
    Stage("study=table4 models=[resnet] seeds=[0] regularizers=[none]"),
    Stage("study=table4 models=[resnet] seeds=[0]"),
    *(Stage(f"study={name}") for name in ("table4", "table6", "figure8", "table2")),
    Stage("study=table4", with_flips=True),
    Stage("study=table5"),
]
# At the paper's budget, tuning alone takes a CPU over a week.
CPU_TUNING_OVERRIDES = {"paper": ["profile=short", "trials=8"]}


class Publisher:
    def __init__(self, workspace: Workspace, overrides: Sequence[str]) -> None:
        self.workspace, self.overrides = workspace, overrides
        study = compose_study_options(overrides)
        is_tuned = (study.output_directory / FILE_NAME).exists()
        is_reduced = not is_tuned and workspace.runner.planner.device.type == "cpu"
        self.tuning_overrides = (
            CPU_TUNING_OVERRIDES.get(study.profile.name, []) if is_reduced else []
        )
        tuning = compose_study_options([*self.tuning_overrides, *overrides])
        self.choices_path = tuning.output_directory / FILE_NAME

    def compose_study(self, stage: Stage) -> StudyOptions:
        """Choices of a reduced budget are the later stages' defaults. The user's overrides win."""
        arguments = [*stage.overrides.split(), *self.overrides]
        if "study=tune" in arguments:
            return compose_study_options([*self.tuning_overrides, *arguments])
        has_choices = self.tuning_overrides and self.choices_path.exists()
        choices = [f"choices={self.choices_path}"] if has_choices else []
        return compose_study_options([*choices, *arguments])

    def list_tasks(self, stage: Stage, study: StudyOptions) -> list[Task]:
        tasks = list_study_tasks(self.workspace, study)
        if study.name == "tune":  # the tables retrain the winners
            return [task for task in tasks if task.config.split == "val"]
        return [task for task in tasks if stage.with_flips or not task.config.augment.flip]

    def print_remaining_work(self) -> None:
        planner, counted_keys, rows = self.workspace.runner.planner, set[str](), []
        for stage in STAGES:
            study = self.compose_study(stage)
            tasks = [
                task
                for task in self.list_tasks(stage, study)
                if task.key not in counted_keys and not planner.is_done(task)
            ]
            counted_keys |= {task.key for task in tasks}
            seconds = sum(map(planner.estimate_seconds, tasks))
            label = stage.overrides + (", with flips" if stage.with_flips else "")
            rows.append([label, study.profile.name, len(tasks), format_duration(seconds)])
        header = ["Stage", "Profile", "Jobs", "On this device, one job at a time"]
        print_table("What is left", header, rows)

    def run_stages(self) -> None:
        """An interrupted search saves no choices: one data set's would apply to the other too."""
        workspace = self.workspace
        for stage in STAGES:
            if workspace.options.is_past_deadline():
                break
            study = self.compose_study(stage)
            workspace.runner.run_tasks(self.list_tasks(stage, study))
            if study.name == "tune" and not workspace.runner.stopped_count:
                write_study(study, workspace.store)  # saves the choices for the next stages
