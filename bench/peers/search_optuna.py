"""Optuna's side of the search suite. The functions are those of bench/objectives.go.

search_optuna.py quality FUNCTION SEEDS    the median best value of 100 trials, for independent and multivariate TPE
search_optuna.py journal FILE TRIALS       the seconds that a random search takes, with a journal
"""

import json
import math
import statistics
import sys
import time
import warnings

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

# The four wells of the Hartmann-6 function.
DEPTHS = [1.0, 1.2, 3.0, 3.2]
SCALES = [
    [10, 3, 17, 3.5, 1.7, 8],
    [0.05, 10, 17, 0.1, 8, 14],
    [3, 3.5, 1.7, 10, 17, 8],
    [17, 8, 0.05, 10, 0.1, 14],
]
CENTRES = [
    [0.1312, 0.1696, 0.5569, 0.0124, 0.8283, 0.5886],
    [0.2329, 0.4135, 0.8307, 0.3736, 0.1004, 0.9991],
    [0.2348, 0.1451, 0.3522, 0.2883, 0.3047, 0.6650],
    [0.4047, 0.8828, 0.8732, 0.5743, 0.1091, 0.0381],
]


def branin(trial: optuna.Trial) -> float:
    x = trial.suggest_float("x", -5, 10)
    y = trial.suggest_float("y", 0, 15)
    valley = y - 5.1 * x * x / (4 * math.pi**2) + 5 * x / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x) + 10


def hartmann(trial: optuna.Trial) -> float:
    point = [trial.suggest_float(f"x{i}", 0, 1) for i in range(6)]
    wells = []
    for depth, scales, centre in zip(DEPTHS, SCALES, CENTRES, strict=True):
        distance = sum(scale * (x - c) ** 2 for scale, x, c in zip(scales, point, centre, strict=True))
        wells.append(depth * math.exp(-distance))
    return -sum(wells)


def mixed(trial: optuna.Trial) -> float:
    optimizer = trial.suggest_categorical("optimizer", [0, 1, 2])
    rate = math.log10(trial.suggest_float("lr", 1e-5, 1, log=True))
    return (
        [0.3, 0, 0.15][optimizer]
        + (rate - [-1, -3, -4][optimizer]) ** 2 / 4
        + trial.suggest_categorical("activation", [0.2, 0.4, 0.0, 0.1])
        + abs(trial.suggest_int("layers", 1, 12) - 8) / 10
        + (math.log2(trial.suggest_int("width", 8, 1024, log=True)) - 7) ** 2 / 20
        + abs(trial.suggest_float("dropout", 0, 0.9, step=0.1) - 0.2)
    )


def median_best(function: str, seeds: int, multivariate: bool) -> float:
    """Returns the median, over seeds, of the least value that TPE finds in 100 trials."""
    objective = {"branin": branin, "hartmann": hartmann, "mixed": mixed}[function]
    best = []
    for seed in range(seeds):
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, multivariate=multivariate))
        study.optimize(objective, n_trials=100)
        best.append(study.best_value)
    return statistics.median(best)


def quality(function: str, seeds: int) -> dict[str, float]:
    return {
        "independent": median_best(function, seeds, multivariate=False),
        "multivariate": median_best(function, seeds, multivariate=True),
    }


def journal(path: str, trials: int) -> dict[str, float]:
    start = time.perf_counter()
    storage = JournalStorage(JournalFileBackend(path))
    study = optuna.create_study(storage=storage, sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=trials)
    return {"seconds": time.perf_counter() - start}


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)  # which multivariate TPE gives
    measure = {"quality": quality, "journal": journal}[sys.argv[1]]
    print(json.dumps(measure(sys.argv[2], int(sys.argv[3]))))
