"""Computes a classifier's figures with scikit-learn and SciPy. Reads `labels`, `predictions` and `names` as JSON."""

import json
import sys

from scipy.stats import binomtest
from sklearn import metrics

given = json.load(sys.stdin)
labels, predictions, names = given["labels"], given["predictions"], given["names"]
precision, recall, _, samples = metrics.precision_recall_fscore_support(
    labels, predictions, labels=names, zero_division=0
)
correct = int(metrics.accuracy_score(labels, predictions, normalize=False))
classes = [
    {"name": name, "samples": int(samples[i]), "recall": recall[i], "precision": precision[i]}
    for i, name in enumerate(names)
]
figures = {
    "accuracy": metrics.accuracy_score(labels, predictions),
    "accuracy_interval": list(binomtest(correct, len(labels)).proportion_ci(method="wilson")),
    "balanced_accuracy": metrics.balanced_accuracy_score(labels, predictions),
    "classes": classes,
    "confusion": metrics.confusion_matrix(labels, predictions, labels=names).tolist(),
}
print(json.dumps(figures))
