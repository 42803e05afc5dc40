"""cleanlab's ranking of labels, the worst first, in an environment of its own."""

import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize

if __name__ == "__main__":
    given = np.load(sys.argv[1])
    features, labels = given["features"].astype(np.float32), given["labels"]
    points, model = normalize(features - features.mean(axis=0)), LogisticRegression(max_iter=1000)
    probabilities = cross_val_predict(model, points, labels, cv=10, method="predict_proba")
    print(*np.argsort(get_label_quality_scores(labels, probabilities)))
