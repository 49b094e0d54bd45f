"""An experiment is data: variations of a study, each trained on every fold of every seed."""
