"""Images that show one thing. They stay on one side of every split, and count as one."""

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from cidatf.data.domain import Domain, first_rows, named_groups
from cidatf.data.photos import distinct
from cidatf.data.thumbnails import thumbnails
from cidatf.recipes import COPIES


def groups_of(domain: Domain, *more: np.ndarray) -> np.ndarray:
    """As `named_groups`, and with copies, the near copies within each class, and `more` groups."""
    if not len(domain):
        return np.zeros(0, int)
    near = np.arange(len(domain))
    for name in domain.class_names() if domain.labels is not None else ():
        # Named groups are taken at their word. With both, chains could join a whole class.
        rows = np.flatnonzero((domain.labels == name) & (domain.group_names == ""))
        if 1 < len(rows) <= COPIES.most_images:
            near[rows] = rows[_near_copies(_thumbnails(domain.pictures[rows]))]
    groupings = named_groups(domain), distinct(domain.images)[1], near, *more
    return _joined(*map(first_rows, groupings))


def copies_across_classes(domain: Domain) -> np.ndarray:
    """For each image, the first row of its copies and near copies, whatever their labels."""
    points, labels = _thumbnails(domain.pictures), domain.positions(domain.class_names())
    usual = np.array([_usual_distance(points[labels == c]) for c in range(labels.max() + 1)])
    count = min(COPIES.neighbours, len(points) - 1)
    gaps, neighbours = NearestNeighbors(n_neighbors=count).fit(points).kneighbors()
    nearest = neighbours[:, 0]
    near = COPIES.near * np.minimum(usual[labels], usual[labels[nearest]])
    is_near = gaps[:, 0] <= np.minimum(near, COPIES.apart * gaps[:, -1])
    partners = np.where(is_near, nearest, np.arange(len(points)))
    return first_rows(_joined(partners, first_rows(distinct(domain.images)[1])))


def _thumbnails(pictures: np.ndarray) -> np.ndarray:
    """Not a backbone's features: saving a photo anew moves those as far as another photo is."""
    points = thumbnails(pictures).reshape(len(pictures), -1).astype(np.float32)
    return normalize(points - points.mean(axis=1, keepdims=True))


def _usual_distance(points: np.ndarray) -> float:
    gaps = euclidean_distances(points[:: -(-len(points) // COPIES.most_images)])
    return float(np.median(gaps[gaps > 0])) if gaps.any() else 0.0


def _near_copies(points: np.ndarray) -> np.ndarray:
    """For each image, the first row of those that are far nearer to each other than to any other.

    Under a fixed camera, different parts look alike too. But they leave no gap around them.
    """
    tree = linkage(squareform(euclidean_distances(points), checks=False), "single")
    count, near = len(points), COPIES.near * _usual_distance(points)
    firsts, members = np.arange(count), [[row] for row in range(count)]
    for *parts, gap, _ in tree:
        for part in (int(part) for part in parts if part >= count):
            is_few = len(members[part]) <= max(2, COPIES.largest_share * count)
            if is_few and tree[part - count, 2] <= min(near, COPIES.apart * gap):
                firsts[members[part]] = min(members[part])
        members.append(members[int(parts[0])] + members[int(parts[1])])
    return firsts


def _joined(*partners: np.ndarray) -> np.ndarray:
    """Groups, numbered in the order of their first images. Each array gives every row a partner."""
    count = len(partners[0])
    rows = np.tile(np.arange(count), len(partners))
    links = coo_array((np.ones(len(rows)), (rows, np.concatenate(partners))), (count, count))
    return connected_components(links, directed=False)[1]


def one_of_each(groups: np.ndarray) -> np.ndarray:
    """Rows. Chance picks them, since a series may begin with its worst image."""
    order = np.random.default_rng(0).permutation(len(groups))
    return np.sort(order[np.unique(groups[order], return_index=True)[1]])


def held_out(groups: np.ndarray, classes: list[tuple[np.ndarray, int]]) -> np.ndarray:
    """(N,) whole groups that make up about so many of each class's rows, taken in their order.

    A group that would take more than half of any class away stays.
    """
    is_held = np.zeros(len(groups), bool)
    class_of = np.full(len(groups), len(classes))
    for number, (rows, _) in enumerate(classes):
        class_of[rows] = number
    room = np.array([*(max(len(rows) // 2, count) for rows, count in classes), 0])
    for rows, count in classes:
        for row in rows:
            if is_held[rows].sum() >= count:
                break
            members = (groups == groups[row]) & ~is_held
            taken = np.bincount(class_of[members], minlength=len(room))
            if (taken <= room).all():
                is_held, room = is_held | members, room - taken
    return is_held
