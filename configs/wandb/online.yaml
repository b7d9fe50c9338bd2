mode: online
project: spectral-dropout
entity: null
group: null # null: the study, or the sweep
