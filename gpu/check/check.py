"""Compares a GPU's results with the CPU's, and then times ResNet-50's training on it beside PyTorch.

Run it from the archive that pack builds, with a Python that has JAX and PyTorch for CUDA.
The exit status is 0 only if all results agree and Gaggle reaches PyTorch's speed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
GAGGLE = str(HERE / "gaggle")
PYTORCH = [sys.executable, str(HERE / "resnet50.py")]
BATCH = "64"
ROUNDS = 3
TARGET = 1.0  # for Gaggle's speed over PyTorch's

# Gaggle looks for JAX's plugin among the packages of the first python3 on the PATH.
USUAL = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"}

# The first setting keeps cuDNN and cuBLAS to float32. XLA's own kernels for matrix products would ignore it.
FLOAT32 = USUAL | {
    "NVIDIA_TF32_OVERRIDE": "0",
    "XLA_FLAGS": "--xla_gpu_enable_triton_gemm=false " + os.environ.get("XLA_FLAGS", ""),
}


def images_per_s(command: list[str], env: dict[str, str]) -> float:
    """Runs a command whose last line of output is JSON. If it fails, so does the check."""
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{done.stdout}FAILED: {' '.join(command)} ended with status {done.returncode}")
    return json.loads(done.stdout.splitlines()[-1])["images_per_s"]


def verdict(passed: bool, what: str) -> bool:
    print(f"{'ok' if passed else 'FAILED'}: {what}", flush=True)
    return passed


def compare() -> bool:
    tests = [str(HERE / "gpu.test"), "-test.v", "-test.timeout=2h"]
    done = subprocess.run(tests, env=FLOAT32 | {"GAGGLE_TEST_CUDA": "1"}, check=False)
    return verdict(done.returncode == 0, "comparing outputs, gradients and weights with the CPU's")


def race(precision: str, env: dict[str, str]) -> bool:
    """The two sides take turns, so that any drift in the machine's speed falls on both."""
    gaggle = [GAGGLE, *"--json bench train --device cuda --model resnet50 --seconds 5 --batch-size".split(), BATCH]
    rounds = [(images_per_s(gaggle, env), images_per_s([*PYTORCH, BATCH], env)) for _ in range(ROUNDS)]
    ours, theirs = (statistics.median(side) for side in zip(*rounds))
    return verdict(
        ours >= TARGET * theirs,
        f"training ResNet-50 at batch {BATCH}, {precision}: Gaggle {ours:.1f} images/s, PyTorch {theirs:.1f}, "
        f"ratio {ours / theirs:.2f}, target {TARGET}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["compare", "time"], help="run one of the two parts")
    only = parser.parse_args().only

    # This says what the machine lacks, more plainly than a failed test would.
    images_per_s([GAGGLE, *"--json bench infer --device cuda --seconds 0.1".split()], USUAL)

    passed = []
    if only != "time":
        passed.append(compare())
    if only != "compare":
        passed += [race("TF32 convolutions", USUAL), race("float32 throughout", FLOAT32)]
    if not all(passed):
        sys.exit(f"FAILED: {passed.count(False)} of the {len(passed)} checks above")


if __name__ == "__main__":
    main()
