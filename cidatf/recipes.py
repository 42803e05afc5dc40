"""Every tuned number, by name. A recipe is data, and an ablation is a change to that data.

The thresholds of the verdict stand with their checks. Imports no TensorFlow.
"""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar


@dataclasses.dataclass(frozen=True)
class Training:
    """One stage's length and optimizer.

    Attributes:
        passes: Over its images. The steps that this takes are held within `steps`, and then
            scaled by --effort.
        decays: Whether the rate falls along a cosine to `FINAL_RATE_SHARE` of its peak.
        held_share: Of the steps, for which the rate stays at its peak before it falls.
        warm_up_share: Or of those in which it rises to its peak.
        smoothing: Of the labels, where the loss is a cross-entropy.
    """

    passes: float
    steps: tuple[int, int]
    epochs: int
    learning_rate: float
    batch_size: int = 128
    decays: bool = True
    held_share: float = 0
    warm_up_share: float = 0
    weight_decay: float | None = None
    only_kernels_decay: bool = False
    beta_1: float = 0.9
    smoothing: float = 0.1

    def paced(self, error: float) -> "Training":
        """A network that misreads little of its data has more to lose than to learn."""
        pace = min(max(error / FULL_PACE_ERROR, LEAST_PACE), 1)
        return dataclasses.replace(self, learning_rate=pace * self.learning_rate)


FINAL_RATE_SHARE = 0.01
FULL_PACE_ERROR, LEAST_PACE = 0.12, 0.05
BACKBONE_RATE = 1e-5
# Of an adopted network for small images, which knows little that is worth sparing.
SMALL_BACKBONE_RATE = 1e-3
# CIDA's heads start from nothing, and need more steps than its encoders can bear.
QUICK_HEAD_FACTOR = 5
# Keras's 0.99 lags far behind in runs of a few hundred steps.
BATCH_NORM_MOMENTUM = 0.9
HELD_OUT_SHARE, MOST_HELD_OUT_A_CLASS = 0.1, 500
LARGEST_SMALL_IMAGE = 64
# A frozen backbone sees so many images of a domain, or so many a class if that is more.
MOST_PHOTOS, MOST_PHOTOS_A_CLASS = 6000, 100


@dataclasses.dataclass(frozen=True)
class Networks:
    """What a first model is built of, where the flags leave that open.

    Attributes:
        adapter: The encoder on a backbone's features.
        hidden: The width of the head's hidden layer, from scratch and on a backbone.
        small_shape: The side and channels of small images, if those are not the source's.
    """

    from_scratch: str
    backbone: str
    adapter: str = "adapter"
    hidden: tuple[int, int] = (0, 0)
    small_shape: tuple[int, int] | None = None


# The tuned recipe keeps its plainer networks for the baselines.
INVARIANT_NETWORK = "pooled"
NETWORKS = {
    ("cida", "tuned"): Networks("small", "siglip"),
    ("cida", "paper"): Networks("cida_digits", "resnet50", "cida_photos", (32, 64), (32, 3)),
    ("f2l", "tuned"): Networks("wide", "siglip"),
    ("f2l", "paper"): Networks("lenet5", "resnet18", "projection"),
}


@dataclasses.dataclass(frozen=True)
class Foresight:
    """CIDA's Algorithm 2. Negatives lie over `negative_radius` deviations from every class.

    Attributes:
        head_training: Of g_s alone at the end, since it converges long after f_s has.
        most_images: How many make the prototypes of an epoch.
    """

    training: Training
    head_training: Training = Training(0, (800, 800), 1, 1e-2)
    most_images: int = 5000
    prototype_loss: bool = True
    negative_radius: float | None = 3.0


@dataclasses.dataclass(frozen=True)
class SourceRecipe:
    """How a first model is trained.

    Attributes:
        augments: Whether it augments where --augment names no change.
        summary_images: How many images make the prototypes; None for all.
        uses_depths: Whether a frozen backbone gives more than its last layer.
        solves: Whether a classifier on a frozen backbone is set by least squares.
        is_invariant: Whether a network from scratch learns to ignore all that it safely can.
    """

    training: Training
    augments: bool = True
    foresight: Foresight | None = None
    summary_images: int | None = None
    uses_depths: bool = True
    solves: bool = True
    is_invariant: bool = False


@dataclasses.dataclass(frozen=True)
class GraphLabeler:
    """Labels spread from seeds over a neighbour graph. For networks from scratch.

    Attributes:
        embedding: Of the contrastive embedding; without it the graph is of the convolutions.
        shot_network: Of a throwaway network that learns the shots. Its passes count classes.
        no_gap: A border wider than this share of a class's edges cuts through one cluster.
        sure: What a model trained with label smoothing gives a class's clearest images.
        sure_answer: The parent is seldom wrong above this probability, so those test the graph.
        half_trust_error: A graph that overturns this share of them counts half.
        balancing: How far the new classes are pulled towards the mean size, without the graph.
        pseudo_worth: How many shots the pseudo-labels of a class weigh, in training.
    """

    confident_share: float = 0.9
    pseudo_worth: float = 30
    sure_answer: float = 0.8
    half_trust_error: float = 0.04
    balancing: float = 0.7
    embedding: Training | None = Training(12, (60, 1200), 3, 3e-3)
    temperature: float = 0.2
    shot_network: Training | None = Training(1440, (100, 1000), 1, 3e-3, 96)
    replayed_images: int = 5000
    finds_absent: bool = True
    no_gap: float = 0.025
    sure: float = 0.86
    least_contrast: float = 0.27

    def untrained(self) -> "GraphLabeler":
        """On the network's features as they are. Only new classes need better ones."""
        return dataclasses.replace(self, embedding=None, shot_network=None)


@dataclasses.dataclass(frozen=True)
class MixtureLabeler:
    """The constants of the objective in `labeling/mixture.py`, and of what it is applied to.

    Attributes:
        sharpness: Turns cosines into logits.
        past_worth, cluster_worth: How many shots a class's past weighs, and its pseudo-labels.
        half_cluster: So many pseudo-labels of a class have half of that worth.
        self_doubt: The power of the trust in clusters that they get. Self-training repeats its
            own errors, so it needs far clearer clusters than neighbours do.
        shrinkage: Of the covariance within classes towards a sphere, in shots a class.
        parent_weight, neighbour_weight: In logits, for a usual margin and for all neighbours.
        new_class_level: A new class's place between the parent's mean logit and its usual best.
        usual_fading: The share of a class's past mean that its shots keep, if it is the same thing.
        half_shift: Uneven shares are half believed if the shift is so many times their move.
        dense_a_class: With fewer images a class, neighbours are trusted less.
        balancing: 0 leaves out the term of the class shares.
        pseudo_worth: How many shots the pseudo-labels of a class weigh, in training.
        outlier_likeness: An image below this share of likeness's lower quartile is of no class.
        unnamed_likeness: The same, for an image that is as unlike every class's name.
        finds_absent: Whether class shares are estimated, or taken to be even.
    """

    sharpness: float = 15
    past_worth: float = 3
    cluster_worth: float = 6
    half_cluster: float = 50
    self_doubt: float = 6
    shrinkage: float = 0.04
    parent_weight: float = 5
    neighbour_weight: float = 9
    new_class_level: float = 0.75
    usual_fading: float = 0.5
    half_shift: float = 1.5
    dense_a_class: int = 15
    rounds: int = 20
    balancing: float = 1
    confident_share: float = 0.9
    pseudo_worth: float = 16
    outlier_likeness: float = 0.5
    unnamed_likeness: float = 0.85
    finds_absent: bool = True
    whitens: bool = True
    reads_names: bool = True

    def untrained(self) -> "MixtureLabeler":
        return self


@dataclasses.dataclass(frozen=True)
class NearestGuideLabeler:
    """CIDA's Algorithm 3."""

    confident_share: float = 0.2

    def untrained(self) -> "NearestGuideLabeler":
        return self


Labeler = GraphLabeler | MixtureLabeler | NearestGuideLabeler
# A class with so few pseudo-labels weighs half, since they may all be errors.
FEW_PSEUDO_LABELS = 8
# Of the confident share, in the first of two rounds on tentative labels.
TENTATIVE_SHARE = 0.55
LEFT_OUT_FOLDS = 3
# A domain is an earlier one if the square of its shift is below this share of its variance.
SAME_DOMAIN_NOVELTY = 0.04

ADOPTED_WARM_UP_IMAGES = 5000
ADOPTED_WARM_UP = Training(0, (300, 300), 1, 3e-3)


@dataclasses.dataclass(frozen=True)
class SelfTraining:
    """How a network from scratch takes in a domain that has no new class.

    Attributes:
        specialist: Each of its epochs is a round, with labels made anew.
        shares: Of each class's pseudo-labels, the surest so many teach in each round.
        generalist: The stage that follows, with the last labels.
        balancing: The power of a class's mean probability that its scores are divided by.
        pseudo_worth: How many shots the pseudo-labels of an average class weigh.
        unsure: The share of images whose likeliest class is under this sets the pace of learning.
    """

    specialist: Training = Training(4, (390, 1200), 3, 3e-3, 32, weight_decay=0.2)
    shares: tuple[float, ...] = (0.4, 0.6, 0.8)
    generalist: Training = Training(3, (160, 900), 1, 1.5e-3, 32, weight_decay=0.2)
    balancing: float = 0.5
    pseudo_worth: float = 8
    unsure: float = 0.5


@dataclasses.dataclass(frozen=True)
class StoreBounds:
    """How many images the example store keeps, beside those with typed labels.

    Attributes:
        most_a_domain, most_in_all: To teach with, and as many again for the exams.
        most_of_source: Or `least_a_class` for each class, if that is more.
        exam_share, test_share: Of a domain's unlabeled images and of a test, for the exam.
    """

    most_a_domain: int = 300
    most_in_all: int = 2000
    most_of_source: int = 500
    least_a_class: int = 20
    exam_share: float = 0.15
    test_share: float = 0.5


@dataclasses.dataclass(frozen=True)
class Rehearsal:
    """How stored examples teach.

    Attributes:
        confident_share: Of each class's unlabeled ones, those that the parent is surest of.
        pseudo_worth: How many shots those weigh, for one class of one domain.
        full_cell: A class that weighs fewer shots than this in a domain is drawn less often there.
        least_new_share: Of a batch, for the newest domain, however many came before it.
    """

    confident_share: float = 0.85
    pseudo_worth: float = 6
    full_cell: float = 3
    least_new_share: float = 0.25


@dataclasses.dataclass(frozen=True)
class TunedUpgradeRecipe:
    """The default upgrade.

    Attributes:
        replay_batch_size: Examples of earlier domains in a step; 0 for none.
        balancing: How far the classes of a batch are evened out.
        most_images: Of the target, or `most_images_a_class` for each class if that is more.
        batch_norm_images: How many re-estimate the early layers' statistics, for the first labels.
    """

    training: Training = Training(12, (200, 1200), 3, 3e-3, 96)
    self_training: SelfTraining | None = None
    replay_batch_size: int = 32
    balancing: float = 0.5
    proxy_batch_size: int = 32
    proxy_rate: float = 3e-3 / 10
    most_images: int = 20_000
    most_images_a_class: int = 500
    batch_norm_images: int = 0
    solves: bool = True


@dataclasses.dataclass(frozen=True)
class PaperUpgradeRecipe:
    """CIDA's Algorithm 4. The switches are the paper's ablations.

    Attributes:
        growth: The part of training in which the confident share grows to all; None to hold it.
        batch_norm_images: How many re-estimate BatchNorm's statistics before the first labels.
    """

    training: Training = Training(3, (100, 320), 8, 4e-4, 64, decays=False)
    growth: float | None = 0.7
    batch_norm_images: int = 512
    negative_radius: float | None = 3.0
    moving_guides: bool = True
    replays: bool = True
    attracts: bool = True
    uses_proxies: bool = True


@dataclasses.dataclass(frozen=True)
class OpenSetRecipe:
    """A baseline of CIDA. It trains by SGD, at rate / (1 + 10 × progress)^0.75 as DANN does.

    Attributes:
        oracle_share: Of the images flagged as unknown, which get their true labels.
        new_classes: Of the classifier of the new classes, whose rate --learning_rate leaves alone.
    """

    learning_rate: float
    steps: int
    threshold: float = 0.0
    epochs: int = 1
    loss_weights: Mapping[str, float] = dataclasses.field(default_factory=dict)
    batch_size: int = 64
    momentum: float = 0.9
    weight_decay: float = 1e-3
    hidden: int = 64
    oracle_share: float = 0.05
    new_classes: Training = Training(64, (150, 600), 1, 1e-2, 64)


_STA: dict[str, Any] = {"loss_weights": {"domain": 0.3, "entropy": 0.1, "unknown": 0.3}}
_SHOT: dict[str, Any] = {"epochs": 8, "loss_weights": {"pseudo_labels": 0.3}}
# From scratch, and on a backbone. docs/cida.md says how they were chosen.
OPEN_SET = {
    "dann": (OpenSetRecipe(2e-4, 300, 0.98), OpenSetRecipe(3e-3, 300, 0.98)),
    "osbp": (OpenSetRecipe(1e-2, 300), OpenSetRecipe(1e-2, 300)),
    "sta": (OpenSetRecipe(1e-2, 300, **_STA), OpenSetRecipe(3e-2, 300, **_STA)),
    "uan": (OpenSetRecipe(1e-2, 300), OpenSetRecipe(1e-2, 300)),
    "shot": (OpenSetRecipe(4e-5, 300, **_SHOT), OpenSetRecipe(3e-4, 300, **_SHOT)),
}
# STA trusts one image in so many at each end of a batch.
STA_EXTREMES = 16
# Its authors teach the unknown class in the last 400 of 1,900 steps.
STA_UNKNOWN_FROM = 1500 / 1900
# The head is sure of nearly every source image, so UAN softens their entropies.
UAN_SOURCE_TEMPERATURE = 10
RIDGE_PENALTIES, LINEAR_SHARPNESS = (0.03, 0.1, 0.3, 1.0), 10
SHOT_MOST_IMAGES = 10_000
GRCL_TEMPERATURE, GRCL_NEGATIVES, GRCL_BANK_A_PART, GRCL_KEY_WIDTH = 0.07, 512, 5000, 128
MMD_BANDWIDTHS = (0.25, 0.5, 1.0, 2.0, 4.0)

MEMORY_SIZE, MEMORY_CAP = 5000, 50_000
# Under BatchNorm, weight decay keeps the encoder as quick to learn in late domains as in the first.
_ADVERSARIAL = Training(
    8,
    (200, 1200),
    3,
    2e-3,
    64,
    held_share=0.7,
    weight_decay=1.0,
    only_kernels_decay=True,
    beta_1=0.5,
)
DISCRIMINATOR = Training(0, (0, 0), 0, 2e-3, decays=False, beta_1=0.5)
# On its input, in deviations of the source's features. Without it, it overpowers the encoder.
DISCRIMINATOR_NOISE = 0.5
# Also of a user's own distance.
DISTANCE = Training(10, (100, 1000), 4, 3e-4)
SPECIALIST = Training(10, (100, 1000), 2, 3e-3)
ALIGNMENT_TRAINING = {
    "adda": _ADVERSARIAL,
    "grl": _ADVERSARIAL,
    "mmd": DISTANCE,
    "coral": DISTANCE,
    "mutual_information": Training(5, (100, 600), 3, 2e-3),
    "class_means": SPECIALIST,
    "grcl": Training(4, (100, 400), 8, 0.01),
    "supervised": Training(12, (200, 1200), 4, 3e-3),
}


@dataclasses.dataclass(frozen=True)
class SpecialistRecipe:
    """How F2L's specialist takes in a domain, and what the memory keeps of it.

    Attributes:
        alignment: None where nothing adapts.
        replay_weight: Bobu's λ, if the memory is replayed beside the alignment.
        shot_weight: Of the cross-entropy on a domain's shots, beside the alignment.
        holds_out: Whether a tenth of the memory is not replayed, so that it measures forgetting.
        memory_size: Images of each domain; 0 for none, and None for all.
        disputed_from: An image is dropped if adaptation overturns an answer that was so sure.
        summary_images: How many stand for a domain, in the Gaussians and as source features.
        labeled_images: How many are pseudo-labeled, or `labeled_a_class` each if that is more.
        partners: Among how many nearest neighbours mutual information picks an image's partner.
        nearly_even: Class sizes that differ by less than this factor count as equal.
    """

    alignment: str | None
    training: Training
    starts_from: str = "specialist"
    replay_weight: float | None = None
    holds_out: bool = False
    shot_weight: float = 0.5
    memory_size: int | None = MEMORY_SIZE
    memory_cap: int = MEMORY_CAP
    disputed_from: float | None = 0.7
    summary_images: int = 5000
    labeled_images: int = 10_000
    labeled_a_class: int = 100
    partners: int = 3
    most_oversampling: int = 12
    nearly_even: int = 3


@dataclasses.dataclass(frozen=True)
class DistillRecipe:
    """How F2L's generalist is trained on the memory (Equation 8).

    Attributes:
        accumulates: Whether it goes on from the last generalist, and sees the whole newest
            domain. If not, it starts from the specialist, and sees the memory alone.
        augmented_a_class: Augmentation stretches a small memory, but keeps a large one from
            being fitted.
        drops_out: Whether it keeps any dropout. ADDA needs that, but it costs the generalist room.
        least_share: Of the largest domain in the memory. A smaller one is repeated up to that,
            or thousands of replayed samples would drown a few dozen images.
    """

    training: Training = Training(5, (400, 1300), 2, 6e-3, weight_decay=0.3)
    accumulates: bool = True
    augmented_a_class: int = 250
    drops_out: bool = True
    least_share: float = 0.1


PAPER_DISTILL = DistillRecipe(
    Training(3, (300, 1300), 2, 1e-2, weight_decay=0.1), accumulates=False, drops_out=False
)

Adapt = TypeVar("Adapt")


@dataclasses.dataclass(frozen=True)
class Recipe(Generic[Adapt]):
    """All that a run does: train a source model, pseudo-label, adapt and, in F2L, distil."""

    source: SourceRecipe
    labeler: Labeler
    adapt: Adapt
    distill: DistillRecipe | None = None

    def values(self) -> dict[str, Any]:
        """As a run stores them."""
        values = dataclasses.asdict(self)
        values["labeler"]["kind"] = type(self.labeler).__name__
        return values


TUNED_SOURCE = SourceRecipe(Training(24, (200, 1500), 5, 3e-3))
INVARIANT_SOURCE = SourceRecipe(
    Training(8, (1400, 2000), 5, 6e-3, 64, weight_decay=0.2), is_invariant=True
)
# Too short to learn wrong labels by heart.
NOISY_SOURCE = Training(8, (150, 600), 2, 3e-3)
F2L_SOURCE = SourceRecipe(
    Training(16, (200, 1000), 4, 6e-3, weight_decay=0.3),
    summary_images=SpecialistRecipe.summary_images,
    # Every alignment trains the encoder by gradient steps, against this model's head.
    solves=False,
)


def paper(pretrained: bool) -> Recipe[PaperUpgradeRecipe]:
    """A higher rate in source training would erase what tells unseen classes apart."""
    rate, steps = (1e-4, (60, 1000)) if pretrained else (2e-4, (300, 600))
    warm_up = Training(1, (30, 200), 1, rate, 64, decays=False, smoothing=0)
    foresight = Foresight(Training(2, steps, 4, rate, 64, decays=False))
    source = SourceRecipe(warm_up, not pretrained, foresight, uses_depths=False, solves=False)
    upgrade = PaperUpgradeRecipe(batch_norm_images=0) if pretrained else PaperUpgradeRecipe()
    return Recipe(source, NearestGuideLabeler(), upgrade)


def tuned(pretrained: bool) -> Recipe[TunedUpgradeRecipe]:
    if pretrained:
        return Recipe(TUNED_SOURCE, MixtureLabeler(), TunedUpgradeRecipe())
    training = Training(6, (400, 1200), 3, 3e-3, 48)
    upgrade = TunedUpgradeRecipe(training, SelfTraining(), batch_norm_images=256)
    return Recipe(INVARIANT_SOURCE, GraphLabeler(), upgrade)


# What each name in --without changes: by recipe, and for `tuned` by the kind of network.
ABLATIONS: dict[str, dict[str, dict[str, Any]]] = {
    "paper": {
        "moving_guides": {"adapt.moving_guides": False},
        "replay": {"adapt.replays": False},
        "L_a2": {"adapt.attracts": False},
        "proxies": {"adapt.uses_proxies": False},
        "growth": {"adapt.growth": None},
        "negatives": {"source.foresight.negative_radius": None, "adapt.negative_radius": None},
        "L_s1": {"source.foresight.prototype_loss": False},
    },
    "tuned": {
        "sketches": {"adapt.replay_batch_size": 0},
        "absence": {"labeler.finds_absent": False},
        "smoothing": {"source.training.smoothing": 0.0, "adapt.training.smoothing": 0.0},
    },
    "from scratch": {
        "invariances": {"source.is_invariant": False, "source.training": TUNED_SOURCE.training},
        "self_training": {"adapt.self_training": None},
        "statistics": {"adapt.batch_norm_images": 0},
        "exploring": {"labeler.embedding": None},
        "guesses": {"labeler.shot_network": None},
    },
    "backbone": {
        "whitening": {"labeler.whitens": False},
        "walks": {"labeler.rounds": 2},
        "neighbours": {"labeler.neighbour_weight": 0.0},
        "balancing": {"labeler.balancing": 0.0},
        "anchoring": {"labeler.past_worth": 0.01},
        "clusters": {"labeler.cluster_worth": 0.0},
        "parent": {"labeler.parent_weight": 0.0},
        "least_squares": {"source.solves": False, "adapt.solves": False},
        "depths": {"source.uses_depths": False},
    },
    "text": {"names": {"labeler.reads_names": False}},
}

Data = TypeVar("Data")


def changed(data: Data, changes: Mapping[str, Any]) -> Data:
    """`dataclasses.replace`, where a dotted name reaches into a field."""
    result: Any = data
    for path, value in changes.items():
        name, _, rest = path.partition(".")
        inner = changed(getattr(result, name), {rest: value}) if rest else value
        result = dataclasses.replace(result, **{name: inner})
    return result


def changes_of(ablation: str) -> dict[str, Any]:
    return next(table[ablation] for table in ABLATIONS.values() if ablation in table)


def without(recipe: Recipe[Adapt], ablations: Iterable[str]) -> Recipe[Adapt]:
    for name in ablations:
        recipe = changed(recipe, changes_of(name))
    return recipe


@dataclasses.dataclass(frozen=True)
class AugmentationLimits:
    """The largest changes. Zoom, stretch and contrast are logarithms.

    Attributes:
        zoom: For labeled images, which must stand for unseen domains.
        mild_zoom: Within one domain.
        shifts_a_side: An image moves by at most its side divided by this.
        stroke, fog: The most of the way to a 3×3 maximum or minimum, and to a plain grey.
        erased_side: Half the side of a rectangle, as a share of the image's.
        grain: In levels of 255.
    """

    degrees: float = 15
    zoom: float = 0.3
    mild_zoom: float = 0.15
    stretch: float = 0.15
    shear: float = 0.25
    shifts_a_side: float = 14
    reframed_stretch: float = 0.3
    reframed_shifts_a_side: float = 8
    stroke: float = 0.7
    erased_side: float = 0.4
    fog: float = 0.6
    grain: float = 40
    thinning: float = 0.3
    contrast: float = 0.4
    contrast_bias: float = 0.2
    jitter: tuple[float, float] = (0.7, 1.3)
    tint: tuple[float, float] = (0.95, 1.05)
    feature_dropout: float = 0.3
    centred_dropout: float = 0.5


@dataclasses.dataclass(frozen=True)
class LocalContrast:
    """How small images are normalised. A stored model depends on these.

    Attributes:
        blur: The deviation, in pixels, of the Gaussian that gives a pixel's surroundings.
        black: Is added before the logarithm, so that sensor noise stays small.
        floor: The share of an image's mean deviation that is added to the local one.
    """

    blur: float = 4
    black: float = 4
    floor: float = 0.3
    levels_a_deviation: float = 56


@dataclasses.dataclass(frozen=True)
class Invariances:
    """How the source shows what a network from scratch may ignore.

    Attributes:
        nearly_free: The accuracy that ignoring it may cost a linear classifier of random filters.
        most_clipped: A source with more pixels of pure black or white is one of drawings.
        penalty: Of that classifier, in units of its features' variance.
    """

    nearly_free: float = 0.03
    most_clipped: float = 1 / 3
    fewest_images: int = 60
    most_images: int = 1000
    filters: int = 32
    filter_side: int = 5
    grid: int = 4
    penalty: float = 1


@dataclasses.dataclass(frozen=True)
class Depths:
    """How a backbone's earlier depths are chosen and weighed.

    Attributes:
        variance_floor: Is added to each feature's variance, as a share of the mean of its depth.
        shares: Of the whole variance, which are tried for the earlier depths.
        trials, trial_labels: How many regressions try each, and on how many labels a class.
        tolerance: A share whose error is higher than the best by this fraction counts 1/e as much.
    """

    most: int = 4
    variance_floor: float = 0.05
    shares: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7, 0.9)
    trials: int = 20
    trial_labels: int = 3
    ridge_penalty: float = 0.1
    tolerance: float = 0.05
    negligible_error: float = 0.02
    most_classes: int = 30
    most_images: int = 600


@dataclasses.dataclass(frozen=True)
class LeastSquares:
    """The ridge regression that sets a classifier on a frozen backbone.

    Attributes:
        penalty: In units of the features' variance, where a labeled image weighs 1.
        past_worth, moved_worth: In shots a class: of earlier domains, and of their moved copy.
        kept: The share of the parent's weights that the penalty pulls towards.
        least_lead: Scores that lead by less tell no classes apart, and are not scaled up further.
        refining: The stage that follows, on the head alone.
    """

    penalty: float = 0.2
    past_worth: float = 6
    moved_worth: float = 3
    kept: float = 0.7
    least_lead: float = 0.1
    refining: Training = Training(0, (120, 120), 3, 3e-5, 32)


@dataclasses.dataclass(frozen=True)
class ReplayShape:
    """The replay Gaussians of one class in one domain.

    Attributes:
        styles: The most Gaussians.
        overlap: A new Gaussian merges with an old one if their squared distance is at most this
            share of the variance of each.
        most_a_class: Over all domains. Past it, the nearest are merged.
        labeled_weight: Of Gaussians of given labels, against those of pseudo-labels.
        shots_for_half: So many shots count half as much as a whole labeled domain.
    """

    axes: int = 16
    images_an_axis: int = 4
    styles: int = 6
    images_a_style: int = 100
    most_images: int = 1500
    overlap: float = 0.5
    most_a_class: int = 12
    labeled_weight: float = 3
    shots_for_half: int = 5


@dataclasses.dataclass(frozen=True)
class Blends:
    """When a mean of pixels may be stored.

    Attributes:
        fewest_scenes: Fewer would show through their mean and axes.
        of_domain, of_contrast: Images are frames of one scene if their squared distance is this
            share of that of two random images, or of two unrelated ones with their contrast.
    """

    fewest_scenes: int = 20
    of_domain: float = 0.03
    of_contrast: float = 0.015
    most_images: int = 1000


@dataclasses.dataclass(frozen=True)
class PrototypeShape:
    """The Gaussian prototypes of the encoder's features.

    Attributes:
        shrinkage: Of each covariance, towards a multiple of the identity.
        pooled_samples: How many samples' worth of the pooled covariance a class borrows.
        score_lead: Of a typical sample's best class, in scores. Log-densities lead by hundreds.
        stand_ins_a_class: Samples of earlier domains that enter an upgrade's prototypes.
        most_covariances: In numbers. Where the classes' own would take more, they share one.
    """

    shrinkage: float = 0.1
    pooled_samples: int = 2
    rejection_rounds: int = 8
    score_lead: float = 3
    stand_ins_a_class: int = 32
    most_covariances: int = 100_000_000


@dataclasses.dataclass(frozen=True)
class UnknownThreshold:
    """How the threshold of the unknown score is set.

    Attributes:
        fewest_held_out: With fewer held-out images, the threshold is set on the trained ones.
    """

    false_alarm_rate: float = 0.05
    folds: int = 5
    most_images: int = 2000
    fewest_held_out: int = 40
    most_rejects: int = 32


@dataclasses.dataclass(frozen=True)
class NameReading:
    """How the names of classes are read, by a backbone that embeds text.

    Attributes:
        scale: SigLIP's own, from cosines to logits.
        centring: The share of a name's mean logit in a domain that is put down to the name.
        class_misread, shot_misread: How often a good name misses a whole class, and one shot.
        alike: The chance that the new classes' names are as good as the known ones'.
        best_within: An image counts for an imagined shot if its logit is about so near the best.
        step, step_worth: A text's own guess of a class: its length in deviations of the domain,
            and how many images it counts for.
    """

    prompts: tuple[str, ...] = ("{}", "a photo of a {}")
    scale: float = 117
    centring: float = 0.5
    class_misread: float = 0.02
    shot_misread: float = 0.15
    alike: float = 0.7
    least_log_probability: float = -6
    best_within: float = 3
    step: float = 0.2
    step_worth: float = 0.2


@dataclasses.dataclass(frozen=True)
class Discovery:
    """How the images of no known class are grouped.

    Attributes:
        good_silhouette: The share of the best silhouette that the coarsest split must reach.
        known_likeness: A cluster is a known class if it has this share of the best likeness to it.
        present_likeness: A class is present if its best likeness has this share of that of the
            class at `usual_quantile`.
    """

    most_images: int = 5000
    fewest_members: int = 3
    most_estimated: int = 60
    good_silhouette: float = 0.9
    known_likeness: float = 0.85
    present_likeness: float = 0.45
    usual_quantile: float = 0.85


@dataclasses.dataclass(frozen=True)
class Review:
    """Which images a person is asked to label.

    Attributes:
        labels_a_class, audited, suspects: The usual budgets. The last is for good parts.
        checked_share: Of labeled images, those that a check asks about.
        doubted_worth: In a check's second pass, of a label that its first pass doubts.
        pseudo_worth: How many labels the pseudo-labels of a class weigh, in ranking by doubt.
        doubted_a_pick: Picks that differ are chosen among so many times as many doubtful images.
        agreed_share: Of an audit of two models, the share that is drawn where they agree.
        widest_interval: `inspect` advises an audit of a domain whose accuracy is less well known.
        tolerated_gap: It advises labels for one that is surely so far below the best domain.
    """

    labels_a_class: int = 5
    audited: int = 60
    suspects: int = 30
    checked_share: float = 0.15
    checking_folds: int = 10
    doubted_worth: float = 0.2
    most_images: int = 5000
    pseudo_worth: float = 4
    ridge_penalty: float = 0.3
    doubted_a_pick: int = 2
    fewest_audited: int = 10
    most_bands: int = 4
    agreed_share: float = 0.2
    widest_interval: float = 0.2
    tolerated_gap: float = 0.05


@dataclasses.dataclass(frozen=True)
class Calibration:
    """How a model's confidence is set.

    Attributes:
        prior_worth: Its error rate is a multiple of how often neighbours get another class. The
            labels need so much dissent, to have half the say on that multiple.
        errors_a_miss: The model errs less than the pseudo-labeller does while shots are hidden.
        unaudited_worth: In audited labels, of the confidence that a domain had before its audit.
        fewest_witnesses, most_dissent: The neighbours that it takes to dispute a label.
    """

    prior_worth: float = 2
    errors_a_miss: float = 0.8
    unaudited_worth: float = 5
    temperatures: tuple[float, float] = (0.1, 20)
    fewest_images: int = 20
    most_images: int = 3000
    fewest_witnesses: int = 4
    most_dissent: float = 0.1


@dataclasses.dataclass(frozen=True)
class Drift:
    """How a domain is profiled, and when a batch has left it.

    Attributes:
        far_share: An image is far if only this share of a domain's own images lie farther.
        false_alarm_rate: Of each check that has an exact allowance for chance.
        group_alarm_rate: Of the probes' check. The true rate is mostly lower, but higher on series.
        shift_deviations: How far above its mean the sampling error of a shift is allowed for.
        same_domain: A profile that a new one explains so well gives way to it.
        least_shift, least_far, least_rank, least_shares: What is too small to matter, beyond
            chance. Images come in series, so real batches differ by more than chance.
        matching_share: A batch is of the domain to which so many of its images lie nearest.
        assumed_images: At most so many are behind the means of a model that has no profile.
        unmoved_share, least_move: A batch has moved as a whole if all but this share of its images
            have gone this share of the mean's way.
        least_class_spread: Of the variance between the known classes, which it must keep too.
        frame_distance: Frames of one object lie within this share of a usual distance to a centre.
        unprofiled_shift: A batch that the profiles explain so much worse is of another domain.
    """

    fewest_images: int = 20
    most_images: int = 2000
    fewest_profiled: int = 30
    most_profiled: int = 1500
    most_profiles: int = 12
    held_out_share: float = 1 / 3
    images_a_centre: int = 30
    most_centres: int = 48
    fewest_a_centre: int = 5
    far_share: float = 0.1
    false_alarm_rate: float = 0.01
    group_alarm_rate: float = 0.05
    chance_draws: int = 1000
    shift_deviations: float = 1.5
    same_domain: float = 0.012
    least_shift: float = 0.005
    least_far: float = 0.06
    least_rank: float = 0.1
    least_shares: float = 0.1
    matching_share: float = 0.8
    assumed_images: int = 100
    unmoved_share: float = 0.15
    least_move: float = 0.35
    least_class_spread: float = 0.3
    frame_distance: float = 0.5
    unprofiled_shift: float = 0.05


@dataclasses.dataclass(frozen=True)
class DriftProbe:
    """The linear classifier of a profile.

    Attributes:
        doubted_share: Of a domain's own unseen images.
        copy_distance, unrelated_neighbour: An image is a near copy of another, as in a series, if
            it lies within this share of the distance to that one's neighbour of this rank.
    """

    penalty: float = 1
    doubted_share: float = 0.06
    copy_distance: float = 0.8
    unrelated_neighbour: int = 10


@dataclasses.dataclass(frozen=True)
class Adoption:
    """How a user's own classifier is taken in. A stored model depends on the first two.

    Attributes:
        stored_logits, encoded_logits: The factors of its logits among the backbone's features,
            and among the encoder's.
        probes: How many images judge the scaling.
        saturated_lead: No trained classifier's best logit usually leads by more.
        clear_misfit, equal_misfit: Two scalings differ clearly above the first, and not at all
            below the second.
        other_answers: The share of images on which two scalings must differ, for a guess to matter.
        imagined_step, imagined_lead, imagined_spread: Of a class that no image shows: how far its
            features lie from the usual ones, as a share of their length; the lead of its logit;
            and its deviation in the encoder's features.
        teachers_share: Of the disagreements with a model's predictions, those that are its errors.
    """

    stored_logits: float = 0.02
    encoded_logits: float = 0.25
    widest_features: int = 4096
    most_images: int = 6000
    most_images_a_class: int = 20
    probes: int = 16
    saturated_lead: float = 80
    clear_misfit: float = 0.3
    equal_misfit: float = 0.05
    other_answers: float = 0.1
    imagined_step: float = 0.5
    imagined_lead: float = 8
    imagined_spread: float = 0.5
    confident_share: float = 0.95
    mending_rounds: int = 2
    teachers_share: float = 0.5
    sharpness: float = 10
    ridge_penalty: float = 1.0


@dataclasses.dataclass(frozen=True)
class Splitting:
    """When a new class is taken to have been a part of an old one.

    Attributes:
        familiar_share: Of its images, which the parent must take for usual ones of that class.
        widest_gap: The share of its cluster's edges that may lead to the rest of that class.
        smallest_part: The least share of the old class that either part holds.
        replayed: How many samples of the old class's past are shared out between the two.
    """

    familiar_share: float = 0.7
    fewest_images: int = 12
    widest_gap: float = 0.1
    smallest_part: float = 0.1
    replayed: int = 1200


@dataclasses.dataclass(frozen=True)
class Gate:
    """When a candidate may take another model's place.

    Attributes:
        evidence: The e-value that decides. A claim that is false reaches it with a chance of at
            most its inverse, however often one looks.
        risk: That an exact bound from a sample of images is wrong.
        tolerance, memory_tolerance: The accuracy that a domain may lose, and a replay memory.
        fewest_lost: A class that loses no more images than this is not called lost.
        least_class_slack: Nor is one, if under this share of the images that leave it are its own.
        most_slack: At 1, no label could speak against a model.
        least_overlap: Of the answers' shares on given labels and on the domain, in a fair sample.
        new_domain_pace: A sheet's rows for the new domain, for each label that it needs at best.
        most_compared, most_asked: Images that both models see, and that a sheet holds.
        replayed: Samples of each class of a replay memory.
    """

    evidence: float = 5
    risk: float = 0.05
    tolerance: float = 0.03
    memory_tolerance: float = 0.1
    fewest_lost: int = 2
    least_class_slack: float = 0.4
    most_slack: float = 0.9
    least_overlap: float = 0.7
    new_domain_pace: float = 2
    most_compared: int = 5000
    most_asked: int = 150
    replayed: int = 50


@dataclasses.dataclass(frozen=True)
class StudentRecipe:
    """How a small model learns from a large one.

    Attributes:
        sides: Of its images: those of its teacher, held within these.
        margin: The points of accuracy that it may lose, unless --margin says otherwise.
        fewest_images: With fewer, a run is refused.
        fewest_a_class: With fewer of a domain's images, it is not taken to know that domain.
        answer_worth, doubted_worth: In shots: of a teacher's answer, and of one that shots doubt.
        past_worth: In shots a class, of the memory of an earlier student.
        fewest_shots, folds: To tell by hiding them in turn whether the teacher is to be doubted.
        tuning: Its rate is a share of the size of each layer's weights.
        feature_axes, feature_weight: The teacher's main axes to learn, and that loss's weight.
        balancing: How far the classes are evened out in a batch, from 0 to 1.
        least_area, stretch: Of a crop. The second is a logarithm.
        views_an_image, most_answers: The teacher answers so many crops of each image too, and at
            most so many images and crops in all. --effort scales the whole.
        view_worth: In shots, of a crop where the head is fitted. A crop may miss the object.
        least_view_area, blended_share: Of those crops. A blended one has another laid over it.
        learning_power: A student's disagreements fall as this power of its number of images.
    """

    backbone: str = "mobilenet4"
    sides: tuple[int, int] = (64, 224)
    margin: float = 3
    held_out_share: float = 0.2
    fewest_images: int = 50
    fewest_a_class: int = 5
    answer_worth: float = 0.5
    doubted_worth: float = 0.01
    past_worth: float = 20
    fewest_shots: int = 10
    folds: int = 5
    tuning: Training = Training(5, (120, 2000), 1, 5e-3, 32, warm_up_share=0.1)
    first_tuned_stage: int = 3
    feature_axes: int = 256
    feature_weight: float = 5
    logit_scale: float = 6
    balancing: float = 0.5
    least_area: float = 0.5
    stretch: float = 0.15
    views_an_image: int = 6
    view_worth: float = 0.05
    most_answers: int = 3000
    least_view_area: float = 0.3
    blended_share: float = 0.5
    learning_power: float = 0.3


@dataclasses.dataclass(frozen=True)
class Quantization:
    """When a model in eight bits will do.

    Attributes:
        most_calibrating, most_checking: Images that set its ranges, and others that it is tried on.
        fewest_images: With fewer, not even a file that changes no answer could pass.
        most_loss, most_let_through: Of accuracy, and of the images that the model stops.
        most_alarms: The change in the share of images that it takes for unknown, or stops.
        fewest_stopped: Among the checking images, for a model that passes and rejects.
        float_shares: Of its convolutions, the first of which stay in floats. Tried in turn.
    """

    fewest_images: int = 132
    most_calibrating: int = 100
    most_checking: int = 1000
    most_loss: float = 0.03
    most_let_through: float = 0.01
    most_alarms: float = 0.03
    fewest_stopped: int = 20
    float_shares: tuple[float, ...] = (0, 0.1, 0.25, 0.5)


@dataclasses.dataclass(frozen=True)
class NearCopies:
    """Which images count as one, though no list says so.

    Attributes:
        near: A share of the usual distance between two thumbnails of a class, of this `side`.
        apart: A share of the distance to the next other image or, across classes, to the last of
            so many `neighbours`.
        largest_share: Of a class. More that look alike are one pose of many parts, and no copies.
        most_images, most_tested: Of a class, and of a test. Larger ones are not searched.
        bits_of_copies, bits_of_lookalikes: Of a perceptual hash of 64, by which a test's image is
            known for one that was trained on. It counts only if it has few lookalikes.
    """

    side: int = 16
    near: float = 0.15
    apart: float = 0.25
    neighbours: int = 4
    largest_share: float = 0.1
    most_images: int = 2500
    most_tested: int = 10_000
    bits_of_copies: int = 4
    bits_of_lookalikes: int = 11


@dataclasses.dataclass(frozen=True)
class GoodPartsRecipe:
    """A model that knows how far an image is from the good parts.

    Attributes:
        fewest, most_a_class: Independent good images that it needs, and features that it keeps.
        odd_deviations, most_odd: A good part so far out is none, up to this share of them.
        axes: Of its Gaussian. A stored model depends on it.
        shrinkage: Added to every axis's variance, as a share of the mean one.
        steepness: Logits for each deviation of the good parts' own scores.
        surely_good: An unlabeled image is taken for good if it is nearer than this share of them.
        pseudo_worth: In shots, of all pseudo-labels of a class.
        naming_scale: From a ridge regression's scores of the defects to logits.
    """

    fewest: int = 10
    most_a_class: int = 1000
    odd_deviations: float = 4
    most_odd: float = 0.1
    axes: int = 256
    least_distance: float = 1e-6
    shrinkage: float = 0.1
    folds: int = 10
    steepness: float = 1
    surely_good: float = 0.75
    pseudo_worth: float = 10
    penalty: float = 0.2
    naming_scale: float = 6


@dataclasses.dataclass(frozen=True)
class Promises:
    """How an operating point is set.

    Attributes:
        risk: The chance that the labels were so lucky that a promise does not hold.
        false_rejects: Of the good parts, where no recall is asked for.
        first_tested: The surest share of the images, at which the search for a precision starts.
    """

    risk: float = 0.05
    false_rejects: float = 0.05
    first_tested: float = 0.2


COPIES = NearCopies()
GOOD_PARTS = GoodPartsRecipe()
PROMISES = Promises()
STUDENT = StudentRecipe()
INT8 = Quantization()
GATE = Gate()
BLENDS = Blends()
ADOPTION = Adoption()
SPLITS = Splitting()
AUGMENTATION = AugmentationLimits()
CONTRAST = LocalContrast()
INVARIANCES = Invariances()
STORE = StoreBounds()
REHEARSAL = Rehearsal()
DEPTHS = Depths()
LEAST_SQUARES = LeastSquares()
REPLAY = ReplayShape()
PROTOTYPES = PrototypeShape()
UNKNOWN = UnknownThreshold()
NAMES = NameReading()
DISCOVERY = Discovery()
REVIEW = Review()
CALIBRATION = Calibration()
DRIFT = Drift()
PROBE = DriftProbe()
