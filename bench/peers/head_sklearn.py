"""Fit scikit-learn's logistic regression to a DINOv2's features of one folder of classes, and score it on another.

Usage: head_sklearn.py REPOSITORY PHOTOS UNSEEN

The seconds cover the features of PHOTOS and the fit, and not the imports, the model's loading or the scoring.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from allocator import require_jemalloc
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

BATCH = 8


class Backbone:
    """Gives what Dinov2ForImageClassification's last layer reads: the class token, and the mean of the others."""

    def __init__(self, repository: str) -> None:
        self.processor = AutoImageProcessor.from_pretrained(repository)
        self.model = AutoModel.from_pretrained(repository).eval()

    @torch.inference_mode()
    def features(self, files: list[Path]) -> np.ndarray:
        images = [Image.open(file).convert("RGB") for file in files]
        tokens = self.model(**self.processor(images, return_tensors="pt")).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).numpy()

    def read(self, folder: Path) -> tuple[np.ndarray, list[str]]:
        """Returns the features and the class of each file."""
        files = sorted(folder.glob("*/*.png"))
        batches = [self.features(files[i : i + BATCH]) for i in range(0, len(files), BATCH)]
        return np.concatenate(batches), [file.parent.name for file in files]


def main(repository: str, photos: Path, unseen: Path) -> None:
    require_jemalloc()
    backbone = Backbone(repository)

    start = time.perf_counter()
    classifier = LogisticRegression(max_iter=1000).fit(*backbone.read(photos))
    seconds = time.perf_counter() - start

    accuracy = classifier.score(*backbone.read(unseen))
    print(json.dumps({"peer": "scikit-learn", "case": "head", "accuracy": accuracy, "seconds": seconds}))


if __name__ == "__main__":
    main(sys.argv[1], photos=Path(sys.argv[2]), unseen=Path(sys.argv[3]))
