"""Prints how many steps Ray's ASHA gives each trial, when the trials of each case on standard input run in turn."""

import json
import sys
from types import SimpleNamespace

from ray.tune.schedulers import ASHAScheduler


def steps(case):
    scheduler = ASHAScheduler(
        metric="score",
        mode="min" if case["Minimize"] else "max",
        max_t=case["Max"],
        grace_period=case["Grace"],
        reduction_factor=case["Factor"],
    )
    for number, scores in enumerate(case["Scores"]):
        trial = SimpleNamespace(trial_id=str(number))
        scheduler.on_trial_add(None, trial)
        for step, score in enumerate(scores, 1):
            if scheduler.on_trial_result(None, trial, {"training_iteration": step, "score": float(score)}) == "STOP":
                break
        yield step


print(json.dumps([list(steps(case)) for case in json.load(sys.stdin)]))
