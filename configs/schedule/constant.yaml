name: constant
_target_: sd_repro.experiments.training.schedules.compute_constant_factor
