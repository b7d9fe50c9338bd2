name: cosine
_target_: sd_repro.experiments.training.schedules.compute_cosine_decay
