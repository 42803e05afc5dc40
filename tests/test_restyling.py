"""Small images that lose contrast and gain noise."""

import numpy as np
import pytest

from cidatf.data.augmentation import Augmentation
from cidatf.learn.adaptation.evidence import Observer
from cidatf.learn.adaptation.restyling import facing_style
from cidatf.learn.training.stages import Session
from tests.support import digits, model_of


@pytest.fixture
def observer(base):
    model = model_of(base)
    return Observer(model.classifier, model, Augmentation(()), Session())


def prepared(observer, classes):
    images, labels = digits(classes, "test")
    return observer.classifier.space.preprocessing.load(images), labels.astype(int)


@pytest.mark.parametrize("present", [[0, 1, 2], [1]])
def test_a_dull_and_noisy_domain_is_read_again_whatever_classes_it_holds(observer, present):
    images, labels = prepared(observer, "012")
    noise = np.random.default_rng(0).normal(0, 20, images.shape)
    dull = (150 + 0.25 * images + noise).clip(0, 255).astype("u1")
    faced = facing_style(observer, dull[np.isin(labels, present)])
    before, after = (np.mean(o.classifier.labels(dull) == labels) for o in (observer, faced))
    assert before < 0.7 and after > 0.85


@pytest.mark.parametrize("classes", ["012", "1"])
def test_a_domain_in_the_known_style_changes_nothing(observer, classes):
    assert facing_style(observer, prepared(observer, classes)[0]) is observer
