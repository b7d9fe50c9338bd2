name: custom
_target_: sd_repro.experiments.data.custom.Custom
path: null # an .npz file, or a directory of images or arrays; see docs/data.md
layout: null # a path pattern such as SPLIT/LABEL/*, for images whose layout is ambiguous
label_column: null # the column of a CSV file that holds the labels
channel_axis: null # first or last, for arrays whose shape is ambiguous
pixel_range: null # [low, high]: clips the pixels, and replaces the range checks
recipe: mean # see docs/data.md for the others
meta: {label: Custom data}
