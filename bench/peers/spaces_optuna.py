"""Optuna's side of bench/spaces.go, which has the same functions.

spaces_optuna.py FUNCTION SEEDS    for each of two TPE samplers, the median result of 100 trials
"""

import json
import math
import statistics
import sys
import warnings

import optuna


def pipeline(trial: optuna.Trial) -> float:
    model = trial.suggest_categorical("model", ["linear", "forest", "network"])
    loss = (trial.suggest_float("features", 0, 1) - 0.65) ** 2
    if model == "linear":
        return loss + 0.3 + (math.log10(trial.suggest_float("penalty", 1e-4, 100, log=True)) + 1) ** 2 / 20
    if model == "forest":
        loss += 0.15 + abs(trial.suggest_int("depth", 1, 20) - 13) / 30
        return loss + (math.log2(trial.suggest_int("trees", 4, 1024, log=True)) - 8) ** 2 / 60
    rate = math.log10(trial.suggest_float("lr", 1e-5, 1, log=True))
    loss += (trial.suggest_float("dropout", 0, 0.8) - 0.25) ** 2
    if trial.suggest_categorical("optimizer", ["adam", "sgd"]) == "adam":
        return loss + 0.05 + (rate + 3) ** 2 / 15
    return loss + (rate + 1.5) ** 2 / 15 + (trial.suggest_float("momentum", 0, 1) - 0.85) ** 2 / 2


def unit_cube(trial: optuna.Trial) -> list[float]:
    return [trial.suggest_float(f"x{i}", 0, 1) for i in range(6)]


def zdt1(trial: optuna.Trial) -> tuple[float, float]:
    first, *rest = unit_cube(trial)
    g = 1 + 9 * sum(rest) / len(rest)
    return first, g * (1 - math.sqrt(first / g))


def dtlz2(trial: optuna.Trial) -> tuple[float, float]:
    first, *rest = unit_cube(trial)
    radius = 1 + sum((x - 0.5) ** 2 for x in rest)
    return radius * math.cos(first * math.pi / 2), radius * math.sin(first * math.pi / 2)


def hypervolume(study: optuna.Study, corner: tuple[float, float]) -> float:
    """Returns the area between a study's front and a corner."""
    area, ceiling = 0.0, corner[1]
    for x, y in sorted(trial.values for trial in study.trials):
        if x < corner[0] and y < ceiling:
            area += (corner[0] - x) * (ceiling - y)
            ceiling = y
    return area


def search(function: str, seed: int, joint: bool) -> float:
    """Runs one search. For the pipeline, joint groups the settings, and otherwise it makes TPE multivariate."""
    if function == "pipeline":
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=joint)
        study = optuna.create_study(sampler=sampler)
        study.optimize(pipeline, n_trials=100)
        return study.best_value
    objective, corner = {"zdt1": (zdt1, (1.1, 5.0)), "dtlz2": (dtlz2, (1.5, 1.5))}[function]
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=joint)
    study = optuna.create_study(sampler=sampler, directions=["minimize", "minimize"])
    study.optimize(objective, n_trials=100)
    return hypervolume(study, corner)


def median_result(function: str, seeds: int, joint: bool) -> float:
    return statistics.median(search(function, seed, joint) for seed in range(seeds))


if __name__ == "__main__":
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)  # which multivariate TPE gives
    name, count = sys.argv[1], int(sys.argv[2])
    print(json.dumps({"plain": median_result(name, count, False), "joint": median_result(name, count, True)}))
