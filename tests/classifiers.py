"""Classifiers as users write them, in plain Keras."""

import keras
import numpy as np
from keras import layers


def trained(model, images, labels, loss="sparse_categorical_crossentropy", epochs=6):
    model.compile(keras.optimizers.Adam(5e-3), loss)
    model.fit(images, np.asarray(labels, int), batch_size=32, epochs=epochs, verbose=0)
    return model


def convnet(classes=3, first=(), norm=False):
    middle = [layers.BatchNormalization(momentum=0.8)] * norm
    body = [layers.Conv2D(12, 5, 2, activation="relu"), *middle, layers.MaxPool2D()]
    head = [layers.Flatten(), layers.Dropout(0.2), layers.Dense(classes, activation="softmax")]
    return keras.Sequential([keras.Input((28, 28, 1)), *first, *body, *head])


def nested(shape=(72, 80, 3)):
    """Transfer learning as Keras's guide has it, with a layer name that is there twice."""
    inner = keras.Input(shape)
    maps = layers.Conv2D(32, 5, 3, activation="relu", name="twin")(inner)
    base = keras.Model(inner, maps + layers.BatchNormalization()(maps))
    base.trainable = False
    pixels = keras.Input(shape)
    changed = keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.3)])(pixels)
    maps = base(layers.Rescaling(1 / 50, -2.2)(changed), training=False)
    hidden = layers.Dense(16, activation="relu")(layers.GlobalAveragePooling2D(name="pool")(maps))
    return keras.Model(pixels, layers.Dense(3, name="twin")(hidden))


def flat_with_a_sigmoid():
    hidden = layers.Dense(16, activation="relu")
    return keras.Sequential([keras.Input((784,)), hidden, layers.Dense(1, activation="sigmoid")])


def convolutional_to_the_end():
    body = [layers.Conv2D(8, 3, 2, activation="relu"), layers.Conv2D(3, 1)]
    head = [layers.GlobalAveragePooling2D(), layers.Softmax()]
    return keras.Sequential([keras.Input((None, None, 3)), layers.Resizing(20, 20), *body, *head])


def without_channels():
    head = [layers.Flatten(), layers.Dense(3), layers.Activation("softmax")]
    return keras.Sequential([keras.Input((28, 28)), *head])


def from_keras_hub():
    from keras_hub import models
    from keras_hub.layers import ResNetImageConverter

    stacks = {"stackwise_num_filters": [64], "stackwise_num_blocks": [1]}
    backbone = models.ResNetBackbone(
        [64], [3], **stacks, stackwise_num_strides=[1], block_type="basic_block"
    )
    converter = ResNetImageConverter(image_size=(72, 72), scale=1 / 50, offset=-2.2)
    return models.ResNetImageClassifier(
        backbone, 3, preprocessor=models.ResNetImageClassifierPreprocessor(converter)
    )
