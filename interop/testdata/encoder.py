"""Finds an ONNX text encoder, and saves requests of mixed lengths to a folder, each with ONNX Runtime's answer."""

import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
session = onnxruntime.InferenceSession(path)
random = np.random.default_rng(0)
for n in range(48):
    rows, length = random.choice([1, 1, 1, 3, 11]), random.choice([1, 7, 7, 12, 12, 33])
    inputs = {
        "input_ids": random.integers(0, 30522, (rows, length)),
        "attention_mask": (np.arange(length) <= random.integers(0, length, (rows, 1))).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (rows, length)),
    }
    (want,) = session.run(["last_hidden_state"], inputs)
    np.savez(f"{sys.argv[1]}/{n}.npz", want=want, **inputs)
print(f'"{path}"')
