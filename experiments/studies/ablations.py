"""Tables of one model: Table III, the controls, and any data set with any regularizers."""

from dataclasses import replace
from functools import partial

from ..tuning.search import list_regularizers
from .comparison import format_caption
from .convergence import CURVE_REMARK, LEARNING_CURVES, arrange_curves
from .factory import GroupFactory
from .groups import GroupKey, Groups
from .output import MEAN_STD_REMARK, Output, Study
from .paper import PAPER
from .tables import create_cell, create_paper_cell, join_columns, mark_best

TRANSFORM_LABELS = {"hyper1d": "1D-DCT(H)", "hyper2d": "2D-DCT(H)", "spatial2d": "2D-DCT(C)"}
CONTROL_REGULARIZERS = (
    "none", "dropout", "spectral", "threshold_only", "mask_only", "no_transform", "random_basis",
    "no_test_threshold", "straight_through", "spectral_and_dropout",
)  # fmt: skip


def _list_transforms(factory: GroupFactory) -> Groups:
    [model] = factory.list_models(["lenet"])
    return {
        GroupKey(model, "spectral", name): factory.create_paper_group(
            "mnist", model, "spectral", {"regularizer.transform": name}
        )
        for name in TRANSFORM_LABELS
    }


def _render_transforms(groups: Groups) -> Output:
    first = next(iter(groups.values()))
    config = first.config
    is_comparable = [config.dataset.name, config.model.name, config.split] == [
        "mnist", "lenet", "test",
    ]  # fmt: skip
    errors = [PAPER.transforms[key.variant] if is_comparable else None for key in groups]
    labels = [f"{TRANSFORM_LABELS[key.variant]}, {key.variant}" for key in groups]
    ours = config.model.meta.label, mark_best(list(map(create_cell, groups.values())))
    paper = [("Paper", mark_best(list(map(create_paper_cell, errors))))] if is_comparable else []
    table = join_columns(format_caption(first), [("Transform", labels), ours, *paper])
    data = [
        group.create_mean_row() | {"transform": key.variant, "paper": error}
        for (key, group), error in zip(groups.items(), errors, strict=True)
    ]
    return Output("Table III: the three transforms", groups, data, [table], None, [MEAN_STD_REMARK])


def _list_controls(factory: GroupFactory) -> Groups:
    [model] = factory.list_models(["lenet"])
    return {
        GroupKey(model, name): factory.create_paper_group("cifar10", model, name, {"split": "val"})
        for name in list_regularizers(factory.options, CONTROL_REGULARIZERS)
    }


def _list_competitors(factory: GroupFactory) -> Groups:
    [model] = factory.list_models(["lenet"])
    names = list_regularizers(factory.options)
    return {GroupKey(model, name): factory.create_group("mnist5k", model, name) for name in names}


def _render_rows(title: str, groups: Groups) -> Output:
    first = next(iter(groups.values()))
    labels = "Regularizer", [group.config.regularizer.meta.label for group in groups.values()]
    errors = first.config.model.meta.label, mark_best(list(map(create_cell, groups.values())))
    table = join_columns(format_caption(first), [labels, errors])
    data = [group.create_mean_row() for group in groups.values()]
    return Output(title, groups, data, [table], remarks=[MEAN_STD_REMARK])


def _render_competitors(groups: Groups) -> Output:
    output = _render_rows("The regularizers compared", groups)
    draw = arrange_curves(groups, LEARNING_CURVES)
    return replace(output, draw=draw, remarks=[MEAN_STD_REMARK, CURVE_REMARK])


TABLE3 = Study(_list_transforms, _render_transforms)
CONTROLS = Study(
    _list_controls, partial(_render_rows, "Controls: which part of the layer does the work?")
)
COMPARE = Study(_list_competitors, _render_competitors)
