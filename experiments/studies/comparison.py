"""Tables II, IV and V: the regularizers in each model, beside the paper's errors."""

from collections.abc import Sequence
from functools import partial

from ..config.schema import ModelMeta, RegularizerMeta, Tree
from ..config.serialization import parse_component
from ..tuning.search import list_regularizers
from .factory import GroupFactory
from .groups import GroupKey, Groups, RunGroup, list_models, select_model, select_started
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .tables import Cell, Table, create_cell, create_paper_cell, join_columns, mark_best

AS_IN_PAPER = "spectral, as in the paper"  # in a GroupKey, beside "spectral" with its choices
FLIPS = "with flips"
COMBINED = "spectral dropout and dropout"
NIN_DIAGNOSTICS: dict[str, tuple[str, Tree]] = {
    COMBINED: ("spectral_and_dropout", {}),
    "spectral dropout, ending in Table I's max pool": ("spectral", {"model.pool": "max"}),
}
PAPER_ROW_REMARK = (
    "As in the paper: p = 0.2, hyper2d, the default position and 70% pruned (ResNet: 60%), "
    "at the rate of the other spectral row."
)


def format_caption(group: RunGroup) -> str:
    return f"{group.split_name.capitalize()} error (%) on {group.config.dataset.meta.label}"


def _get_paper_settings(factory: GroupFactory, model: str) -> Tree:
    """Every argument of the layer as its config group has it, and the model's default position."""
    load_option = factory.options.builder.load_option
    layer = parse_component(load_option("regularizer", "spectral"), RegularizerMeta)
    meta = parse_component(load_option("model", model), ModelMeta).meta
    settings = {f"regularizer.{key}": value for key, value in layer.arguments.items()}
    return settings | {"regularizer.eta": meta.eta, "position.name": "default", "position.at": None}


def list_grid(
    factory: GroupFactory, dataset: str, variant: str = "", row: Tree | None = None
) -> Groups:
    groups = {}
    for model in factory.list_models():
        for name in list_regularizers(factory.options):
            if name == "spectral":
                settings = _get_paper_settings(factory, model) | (row or {})
                group = factory.create_group(dataset, model, name, settings)
                groups[GroupKey(model, AS_IN_PAPER, variant)] = group
            groups[GroupKey(model, name, variant)] = factory.create_group(dataset, model, name, row)
    return groups


def _list_table4(factory: GroupFactory) -> Groups:
    groups = list_grid(factory, "cifar10", row={"augment.flip": False})
    groups |= list_grid(factory, "cifar10", FLIPS, {"augment.flip": True})
    if GroupKey("nin", "spectral") in groups:
        for variant, (name, row) in NIN_DIAGNOSTICS.items():
            group = factory.create_group("cifar10", "nin", name, row | {"augment.flip": False})
            groups[GroupKey("nin", name, variant)] = group
    return groups


def omit_duplicates(groups: Groups) -> Groups:
    """Without the second spectral row where it only repeats the first, for want of any choice."""

    def is_duplicate(key: GroupKey, group: RunGroup) -> bool:
        paper_group = groups.get(key._replace(regularizer=AS_IN_PAPER))
        if key.regularizer != "spectral" or paper_group is None:
            return False
        return group.tuning == "untuned" and group.config == paper_group.config

    return {key: group for key, group in groups.items() if not is_duplicate(key, group)}


def _get_paper_error(key: GroupKey, group: RunGroup) -> float | None:
    return None if key.variant in NIN_DIAGNOSTICS else PAPER.get_error(group.config)


def _format_row_label(regularizer: str, groups: Sequence[RunGroup]) -> str:
    """`groups` are the row's. The second spectral row is "tuned" only if all of them are."""
    if regularizer == AS_IN_PAPER:
        return "Spectral dropout, as in the paper"
    if regularizer == "spectral":
        is_tuned = all(group.budget for group in groups)
        return f"Spectral dropout, {'tuned' if is_tuned else 'other settings'}"
    return groups[0].config.regularizer.meta.label


def create_label_column(groups: Groups, names: Sequence[str]) -> tuple[str, list[str]]:
    rows = {name: [g for key, g in groups.items() if key.regularizer == name] for name in names}
    return "Regularizer", [_format_row_label(*row) for row in rows.items()]


def create_column(groups: Groups, names: Sequence[str]) -> list[Cell]:
    """`groups` are those of one network and data set."""
    cells = {key.regularizer: create_cell(group) for key, group in groups.items()}
    return mark_best([cells.get(name, Cell("not tuned")) for name in names])


def _create_grid_table(groups: Groups, names: Sequence[str], variant: str) -> Table:
    columns: list[tuple[str, Sequence[Cell | str]]] = [create_label_column(groups, names)]
    for model in list_models(groups):
        members = select_model(groups, model)
        first = next(iter(members.values()))
        columns.append((first.config.model.meta.label, create_column(members, names)))
        errors = {key.regularizer: _get_paper_error(key, group) for key, group in members.items()}
        if any(errors.values()):
            columns.append(("Paper", mark_best([create_paper_cell(errors.get(n)) for n in names])))
    caption = format_caption(first)
    return join_columns(f"{caption}, {variant}" if variant else caption, columns)


def _render(numeral: str, groups: Groups) -> Output:
    names = list(dict.fromkeys(key.regularizer for key in groups if not key.variant))
    groups, tables = omit_duplicates(groups), []
    for variant in ("", FLIPS):
        if started := select_started({k: g for k, g in groups.items() if k.variant == variant}):
            tables.append(_create_grid_table(started, names, variant))
    first = next(iter(groups.values()))
    rows: list[Sequence[Cell | str]] = [
        (f"NiN with {key.variant}", create_cell(group))
        for key, group in groups.items()
        if key.variant in NIN_DIAGNOSTICS and group.records
    ]
    if rows:
        tables.append(Table(f"{format_caption(first)}: diagnostics", ["Network", "Error"], rows))
    if literature := PAPER.literature.get(first.config.dataset.name):
        rows = [(name, create_paper_cell(error)) for name, error in literature.items()]
        caption = "Test error (%) of other methods, quoted from the paper and not run here"
        tables.append(Table(caption, ["Method", "As quoted"], rows, is_quoted=True))
    data = [
        group.create_mean_row()
        | {"variant": key.variant, "as_in_paper": key.regularizer == AS_IN_PAPER}
        | {"paper": _get_paper_error(key, group)}
        for key, group in groups.items()
    ]
    remarks = [MEAN_STD_REMARK, *([PAPER_ROW_REMARK] if AS_IN_PAPER in names else [])]
    return Output(
        f"Table {numeral}: the regularizers compared", groups, data, tables, None, remarks
    )


TABLE2 = Study(partial(list_grid, dataset="mnist"), partial(_render, "II"))
TABLE4 = Study(_list_table4, partial(_render, "IV"))
TABLE5 = Study(partial(list_grid, dataset="svhn"), partial(_render, "V"))
