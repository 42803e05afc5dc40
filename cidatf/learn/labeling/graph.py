"""A sparse nearest-neighbour graph of images, and random walks on it."""

import faiss
import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

_EXACT_SEARCH_LIMIT = 12_000
_WIDTH = 128


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-9)


def embed(features: np.ndarray) -> np.ndarray:
    """Centres features, keeps their main directions and scales each row to length one."""
    centred = features - features.mean(axis=0)
    if centred.shape[1] > _WIDTH:
        sample = centred[:: max(1, len(centred) // 4000)]
        centred = centred @ randomized_svd(sample, min(_WIDTH, len(sample)), random_state=0)[2].T
    lengths = np.linalg.norm(centred, axis=1, keepdims=True)
    return np.ascontiguousarray(centred / np.maximum(lengths, 1e-12), np.float32)


def nearest(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and cosine distances, both (N, count), of each point's neighbours."""
    size, width = points.shape
    index: faiss.Index = faiss.IndexFlatIP(width)
    if size > _EXACT_SEARCH_LIMIT:
        # An inverted file, unlike HNSW, is built alike however threads are scheduled.
        cells = faiss.IndexIVFFlat(index, width, int(size**0.5), faiss.METRIC_INNER_PRODUCT)
        cells.train(points)
        cells.nprobe = 12
        index = cells
    index.add(points)
    similarities, rows = index.search(points, count + 1)
    own = np.arange(size)[:, None]
    others_first = np.argsort(rows == own, axis=1, kind="stable")[:, :count]
    rows = np.take_along_axis(np.where(rows < 0, own, rows), others_first, axis=1)
    return rows, np.clip(1 - np.take_along_axis(similarities, others_first, axis=1), 1e-7, 2)


class Graph:
    """A symmetric graph that joins each point to its nearest neighbours."""

    def __init__(self, points: np.ndarray, neighbours: int) -> None:
        self.size = len(points)
        self.neighbours, distances = nearest(points, neighbours)
        strengths = np.exp(-4 * distances / distances.max(axis=1, keepdims=True))
        starts = np.repeat(np.arange(self.size), neighbours)
        edges = scipy.sparse.csr_array(
            (strengths.ravel(), (starts, self.neighbours.ravel())), shape=(self.size, self.size)
        )
        self.weights = (edges + edges.T) / 2
        self.degrees = self.weights.sum(axis=1)
        self._step = (scipy.sparse.diags_array(1 / self.degrees) @ self.weights).astype(np.float32)

    def smooth(self, values: np.ndarray, steps: int) -> np.ndarray:
        """Replaces each row of `values` (N, K) by the mean of its neighbours', `steps` times."""
        for _ in range(steps):
            values = self._step @ values
        return values

    def diffused(self, values: np.ndarray, trust: float, steps: int) -> np.ndarray:
        """The mean of `values` at the end of walks that go on at each step with this chance."""
        spread = values
        for _ in range(steps):
            spread = values + trust * (self._step @ spread - values)
        return spread

    def reach(self, seeds: np.ndarray) -> np.ndarray:
        """Returns how often walks from each column of `seeds` (N, K) visit each point.

        Every column starts with the same mass, which a cluster traps whatever its size. The
        strongest column at a point therefore assumes nothing about the sizes of classes.
        """
        mass = seeds / np.maximum(seeds.sum(axis=0), 1e-12)
        start = (mass / self.degrees[:, None]).astype(np.float32)
        visits = start
        for _ in range(int(3 * self.size**0.5)):
            visits = start + self._step @ visits
        return visits

    def borders(self, labels: np.ndarray, num_classes: int) -> np.ndarray:
        """Returns the (K, K) edges between two classes, as shares of the smaller one's edges."""
        members = scipy.sparse.csr_array(
            (np.ones(self.size), (np.arange(self.size), labels)), shape=(self.size, num_classes)
        )
        between = (members.T @ self.weights @ members).toarray()
        volumes = between.sum(axis=1)
        np.fill_diagonal(between, 0)
        return between / np.maximum(np.minimum.outer(volumes, volumes), 1e-12)


def neighbour_count(size: int, num_classes: int) -> int:
    """Ten neighbours, or fewer where a class is too small to fill them."""
    return int(max(1, min(np.clip(size // (3 * num_classes), 2, 10), size - 1)))


def neighbour_pairs(plain: np.ndarray, num_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of images and of their few nearest neighbours, by pixels or features."""
    points = embed(plain.reshape(len(plain), -1).astype(np.float32))
    near, _ = nearest(points, min(3, neighbour_count(len(plain), num_classes)))
    return np.arange(len(plain)).repeat(near.shape[1]), near.ravel()


def rebalanced(scores: np.ndarray, strength: float | np.ndarray) -> np.ndarray:
    """Sinkhorn's scaling of (N, K) probabilities towards equal class sizes, part of the way."""
    weights = np.ones(scores.shape[1], np.float32)
    for _ in range(10):
        sizes = weights * (scores.T @ (1 / (scores @ weights)))
        weights = (weights * sizes.mean() / (sizes + 0.5)) ** strength
    return (scores * weights / (scores @ weights)[:, None]).astype(np.float32)
