"""The data of `distill`, read and checked before the teacher's long pass."""

import dataclasses

import numpy as np

from cidatf import recipes
from cidatf.config.learning import DistillConfig
from cidatf.config.shared import sets_in
from cidatf.data.domain import Domain, objects
from cidatf.data.names import check_spellings
from cidatf.data.photos import distinct, marks_of
from cidatf.data.preprocessing import survey
from cidatf.data.sheets import without_junk
from cidatf.errors import InputError, some
from cidatf.features.preparation import Preparer
from cidatf.features.spaces import InputSpace
from cidatf.learn.inputs import good_parts
from cidatf.learn.inputs.shots import check_shots
from cidatf.learn.student.teaching import untaught
from cidatf.model import reading
from cidatf.model.architecture import Architecture
from cidatf.model.folder import ModelFolder


@dataclasses.dataclass(frozen=True)
class DistillData:
    """Images that were prepared for the teacher, and its untaught student's architecture."""

    student: Architecture
    unlabeled: list[Domain]
    shots: Domain | None
    rejects: Domain | None
    test: Domain | None
    source_test: Domain | None

    @classmethod
    def read(cls, config: DistillConfig, folder: ModelFolder) -> "DistillData":
        good_parts.refuse(teacher := folder.architecture, "distill")

        def labeled(flag: str) -> Domain | None:
            data = getattr(config, flag)
            return None if data is None else reading.read(config, flag, data, teacher, labeled=True)

        sets = sets_in(config.images, config.data_dir)
        listed = [reading.read(config, "images", data, teacher, labeled=False) for data in sets]
        shots = reading.read_several(config, "shots", teacher, labeled=True)
        shots, rejects = without_junk(shots) if shots else (None, None)
        if shots:
            check_spellings([*teacher.class_names, *shots.class_names()])
            if new := [name for name in shots.class_names() if name not in teacher.class_names]:
                raise InputError(
                    f"{shots.origin}: the teacher lacks {some(new)}. A student adds no class: "
                    "give these shots to `cidatf cida` first"
                )
        tests = [
            d and reading.scorable(d, teacher.class_names)
            for d in map(labeled, ("test", "source_test"))
        ]
        listed, remembered = (
            _sampled(listed, len(teacher.class_names), config),
            _remembered(folder, listed),
        )
        _require_enough(sum(map(len, listed)) + len(remembered or ()))
        student = untaught(teacher, config.image_size, config)
        *unlabeled, shots, rejects, test, source_test = Preparer(
            teacher.space, config, for_student=True
        )(*(each.without_labels() for each in listed), remembered, shots, rejects, *tests)
        if shots:
            check_shots(shots, rejects)
        images = [*filter(None, unlabeled)]
        _require_enough(len(distinct(np.concatenate([each.images for each in images]))[0]))
        marks = np.union1d(folder.marks, marks_of(shots)) if shots else folder.marks
        test, source_test = (reading.unlearnt(each, marks) for each in (test, source_test))
        return cls(student, images, shots, rejects, test, source_test)

    @property
    def domains(self) -> list[Domain | None]:
        return [*self.unlabeled, self.shots, self.rejects, self.test, self.source_test]


def _require_enough(count: int) -> None:
    if count < (fewest := recipes.STUDENT.fewest_images):
        raise InputError(
            f"--images: a student needs at least {fewest} distinct images, and there are {count}. "
            "It gains from thousands"
        )


def _sampled(listed: list[Domain], classes: int, config: DistillConfig) -> list[Domain]:
    """Large sets give way first, so that each domain keeps its voice."""
    most = int(
        max(recipes.MOST_PHOTOS, recipes.MOST_PHOTOS_A_CLASS * classes) * max(1, config.effort)
    )
    if (total := sum(map(len, listed))) <= most:
        return listed
    each = np.sort(np.concatenate([np.arange(len(domain)) for domain in listed]))[most]
    if not config.quiet:
        print(
            f"Teaching with a random {most:,} of the {total:,} images; --effort=2 takes twice that."
        )
    rng = np.random.default_rng(config.seed)
    return [domain.take(np.sort(rng.permutation(len(domain))[:each])) for domain in listed]


def suit_student(teachers: InputSpace, given: list[Domain]) -> bool:
    """Whether images at the teacher's size do. Grey ones do not, for a student that sees colour."""
    is_grey = teachers.preprocessing.channels == 1
    return not (is_grey and any(survey(domain.as_listed())[1] for domain in given))


def _remembered(folder: ModelFolder, given: list[Domain]) -> Domain | None:
    """F2L's images, where it keeps pixels. A frozen backbone's features are of no use here."""
    images = folder.arrays("memory").get("images", np.zeros(0))
    space = folder.architecture.space
    if images.ndim != 4 or folder.architecture.local_contrast or not suit_student(space, given):
        return None
    ids = objects([f"memory[{row}]" for row in range(len(images))])
    return Domain("F2L's memory", images, ids) or None
