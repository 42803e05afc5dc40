"""SigLIP and SigLIP 2, which embed images and text in one space.

keras-hub has their layers, but cannot read the published weights, so they are mapped here.
"""

import string
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from cidatf.features.hub import Snapshot, Tensors

# Of each repository: the file of its tokenizer, and the id that pads a text.
TOKENIZERS = {
    "google/siglip-base-patch16-224": ("spiece.model", 1),
    "google/siglip2-base-patch16-224": ("tokenizer.model", 0),
}
_PATCH = 16
_SHAPE = {"hidden_dim": 768, "num_layers": 12, "num_heads": 12, "intermediate_dim": 3072}
_TOKENS, _END = 64, 1
_TEXT_BATCH = 8


def vision_tower(snapshot: Snapshot, size: int) -> keras.Model:
    """From pixels in -1..1. At another size than 224, the position embeddings are resized."""
    from keras_hub.models import SigLIPVisionEncoder

    stored = snapshot.tensors("vision_model.")
    tower = SigLIPVisionEncoder(_PATCH, **_SHAPE, image_shape=(size, size, 3))
    patches = tower.embedding.patch_embedding
    patches.kernel.assign(stored("embeddings.patch_embedding.weight").transpose(2, 3, 1, 0))
    patches.bias.assign(stored("embeddings.patch_embedding.bias"))
    places = stored("embeddings.position_embedding.weight")
    side, width = round(len(places) ** 0.5), places.shape[1]
    places = tf.image.resize(places.reshape(side, side, width), [size // _PATCH] * 2, "bicubic")
    tower.embedding.position_embedding.embeddings.assign(tf.reshape(places, [-1, width]))
    _load_blocks(tower, stored)
    _load(tower.post_layer_norm, stored, "post_layernorm")
    head = tower.head
    head.probe.assign(stored("head.probe"))
    parts = (np.split(stored(f"head.attention.in_proj_{part}"), 3) for part in ("weight", "bias"))
    for layer, weight, bias in zip(_projections(head.attention), *parts, strict=False):
        _assign(layer, weight, bias)
    _load(head.attention.output_dense, stored, "head.attention.out_proj")
    _load(head.layer_norm, stored, "head.layernorm")
    for name in ("fc1", "fc2"):
        _load(getattr(head.mlp, name), stored, f"head.mlp.{name}")
    tower.pyramid_outputs = {block.name: block.output for block in tower.encoder_layers}
    return tower


def embed_texts(snapshot: Snapshot, texts: Sequence[str]) -> np.ndarray:
    """(N, width) unit vectors. The text tower is built for this call alone."""
    from keras_hub.models import SigLIPTextEncoder
    from sentencepiece import SentencePieceProcessor

    stored, (file, padding) = snapshot.tensors("text_model."), TOKENIZERS[snapshot.repository]
    tokenizer = SentencePieceProcessor(str(snapshot.file(file)))
    tower = SigLIPTextEncoder(tokenizer.vocab_size(), _SHAPE["hidden_dim"], **_SHAPE)
    for name in ("token_embedding", "position_embedding"):
        getattr(tower.embedding, name).embeddings.assign(stored(f"embeddings.{name}.weight"))
    _load_blocks(tower, stored)
    _load(tower.post_layer_norm, stored, "final_layer_norm")
    _load(tower.head, stored, "head")
    tokens = np.full((len(texts), _TOKENS), padding, np.int32)
    for row, text in zip(tokens, texts, strict=True):
        plain = text.lower().translate(str.maketrans("", "", string.punctuation))
        ids = tokenizer.encode(" ".join(plain.split()))[: _TOKENS - 1]
        row[: len(ids) + 1] = [*ids, _END]
    batches = np.array_split(tokens, -(-len(tokens) // _TEXT_BATCH))
    vectors = np.concatenate([tower({"token_ids": tf.constant(batch)}) for batch in batches])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _load_blocks(tower: keras.Model, stored: Tensors) -> None:
    for depth, block in enumerate(tower.encoder_layers):
        names = (f"self_attn.{part}_proj" for part in ("q", "k", "v", "out"))
        layers = dict(zip(names, _projections(block.self_attn), strict=True))
        layers |= {"layer_norm1": block.layer_norm1, "layer_norm2": block.layer_norm2}
        layers |= {"mlp.fc1": block.mlp.fc1, "mlp.fc2": block.mlp.fc2}
        for name, layer in layers.items():
            _load(layer, stored, f"encoder.layers.{depth}.{name}")


def _projections(attention: Any) -> list[keras.Layer]:
    parts = ("query", "key", "value", "output")
    return [getattr(attention, f"{part}_dense") for part in parts]


def _load(layer: keras.Layer, stored: Tensors, name: str) -> None:
    _assign(layer, stored(f"{name}.weight"), stored(f"{name}.bias"))


def _assign(layer: keras.Layer, weight: np.ndarray, bias: np.ndarray) -> None:
    """PyTorch keeps a kernel transposed, and its attention heads in one axis."""
    for variable, values in zip(layer.weights, (weight.T, bias), strict=True):
        variable.assign(values.reshape(variable.shape))
