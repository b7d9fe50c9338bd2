name: step
_target_: sd_repro.experiments.training.schedules.compute_step_decay
