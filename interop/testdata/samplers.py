"""Prints, for each case on standard input, the order that Python's own generator gives to ranges of samples."""

import json
import random
import sys


def order(case):
    rng = random.Random(case["Seed"] + 1289738273 * case["Epoch"])
    ranges = [list(range(a, b)) for a, b in zip(case["Edges"], case["Edges"][1:])]
    if case["Epoch"] > 0 or case["ShuffleFirst"]:
        rng.shuffle(ranges)
    for samples in ranges:
        rng.shuffle(samples)
        yield from samples


print(json.dumps([list(order(case)) for case in json.load(sys.stdin)]))
