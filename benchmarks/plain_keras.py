"""Classifiers that plain Keras code trains, as a user would before meeting cidatf."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers

from cidatf.config.values import PRETRAINED
from cidatf.data.domain import Domain


def _fitted(model: keras.Model, inputs: np.ndarray, labels: np.ndarray, epochs: int) -> keras.Model:
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(inputs, labels, batch_size=64, epochs=epochs, verbose=0)
    return model


def digit_network(source: Domain, seed: int, epochs: int = 3) -> keras.Model:
    """Two convolutions and a linear head, on pixels in 0..1."""
    keras.utils.set_random_seed(seed)
    names = source.class_names()
    body = [(layers.Conv2D(width, 3, activation="relu"), layers.MaxPool2D()) for width in (32, 64)]
    head = layers.Flatten(), layers.Dropout(0.5), layers.Dense(len(names), activation="softmax")
    model = keras.Sequential([keras.Input((28, 28, 1)), *body[0], *body[1], *head])
    return _fitted(model, source.images / np.float32(255), source.positions(names), epochs)


def linear_on_resnet(source: Domain, names: Sequence[str], seed: int) -> keras.Model:
    """A frozen ResNet-50 and a linear head, on pixels with ImageNet's scaling."""
    from keras_hub.models import Backbone

    def loaded(paths: np.ndarray) -> np.ndarray:
        photos = (np.asarray(keras.utils.load_img(path), np.float32) for path in paths)
        resized = np.stack([keras.ops.image.resize(photo, (224, 224)) for photo in photos])
        return (resized / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]

    keras.utils.set_random_seed(seed)
    base = Backbone.from_preset(PRETRAINED["resnet50"])
    body = keras.Sequential([keras.Input((224, 224, 3)), base, layers.GlobalAveragePooling2D()])
    batches = np.array_split(source.images, len(source) // 4)
    features = np.concatenate([body.predict_on_batch(loaded(batch)) for batch in batches])
    head = keras.Sequential([layers.Dropout(0.2), layers.Dense(len(names), activation="softmax")])
    _fitted(head, features, source.positions(names), epochs=60)
    return keras.Sequential([keras.Input((224, 224, 3)), body, head])
