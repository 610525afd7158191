"""Usage: hdf5_images.py DIR writes usual.h5 and odd.h5, whose classes are the heights of a bright band."""

import sys
from pathlib import Path

import h5py
import numpy as np

labels = np.arange(120) % 4
images = np.random.default_rng(0).integers(0, 60, (120, 28, 28), np.uint8)
for image, label in zip(images, labels, strict=True):
    image[7 * label : 7 * label + 7] += 190

with h5py.File(Path(sys.argv[1], "usual.h5"), "w") as f:
    f.update(x_train=images[:100], y_train=labels[:100], x_test=images[100:], y_test=labels[100:])
with h5py.File(Path(sys.argv[1], "odd.h5"), "w", libver="latest") as f:
    f.create_dataset("survey/cutouts", data=images / 255, compression="gzip")
    f["kinds"] = np.eye(4)[labels]
