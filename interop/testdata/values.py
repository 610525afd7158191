"""Evaluates expressions of a batch x and a parameter p. Reads the cases as JSON, and prints each result's shape and values."""
import json
import sys

import torch
import torch.nn.functional as F

results = []
for case in json.load(sys.stdin):
    names = {name: torch.tensor(case[name]["Values"]).view(case[name]["Shape"]) for name in "xp"}
    y = eval(case["expression"], names | {"torch": torch, "F": F})
    results.append({"Shape": list(y.shape), "Values": y.flatten().tolist()})
print(json.dumps(results))
