"""The prediction job."""

from pathlib import Path

import numpy as np
from tqdm import tqdm

from cidatf.config import PredictConfig
from cidatf.data import readers
from cidatf.results import Predictions
from cidatf.storage.atomic import write_text
from cidatf.storage.model_folder import ModelFolder
from cidatf.workflows.sequence_state import specialist_of


def run_predict(config: PredictConfig) -> Predictions:
    model = ModelFolder(config.model)
    classifier = specialist_of(model) if config.specialist else model.classifier()
    domain = readers.read("images", config.images, labeled=False, data_dir=config.data_dir)
    parts = []
    with tqdm(total=len(domain), unit=" images", disable=config.quiet, delay=2) as bar:
        for batch in classifier.preprocessing.batches(domain):
            parts.append(classifier.probabilities(batch))
            bar.update(len(batch))
    predictions = Predictions(domain.ids.tolist(), classifier.class_names, np.concatenate(parts))
    if config.output:
        write_text(Path(config.output), predictions.to_csv())
    return predictions
