"""A teacher's first student, and the next one after an upgrade."""

import dataclasses

import numpy as np

from cidatf.config.shared import ReadingConfig
from cidatf.features.cache import wrapped_once
from cidatf.features.cluster import plainly
from cidatf.features.depths import DepthWeights
from cidatf.learn.student.head import Student, with_fresh_head, with_refitted_head
from cidatf.learn.student.lessons import Lessons
from cidatf.learn.student.tuning import tuned_backbone
from cidatf.learn.student.views import answered_views
from cidatf.learn.training.stages import Session
from cidatf.model.architecture import Architecture
from cidatf.model.model import Model
from cidatf.model.networks.encoders import NARROW
from cidatf.model.networks.heads import Level
from cidatf.recipes import STUDENT


def untaught(teacher: Architecture, size: int | None, config: ReadingConfig) -> Architecture:
    """A student's architecture, on the pretrained backbone."""
    size = size or int(np.clip(teacher.preprocessing.size, *STUDENT.sides))
    options = None, size, None, None, True
    backbone, preprocessing = wrapped_once(STUDENT.backbone, options, config.cache_dir)
    depths = DepthWeights.neutral(backbone.width)
    return _for(teacher, Architecture((), preprocessing, NARROW, (), backbone, depths=depths))


def _for(teacher: Architecture, student: Architecture) -> Architecture:
    names = teacher.class_names
    student = dataclasses.replace(student, class_names=names, levels=(Level(len(names)),))
    return student.with_range(teacher.preprocessing.pixel_range)


def first_student(
    architecture: Architecture,
    teacher: Model,
    lessons: Lessons,
    config: ReadingConfig,
    session: Session,
) -> Student:
    """The better of a head on the pretrained backbone and one on a tuned backbone."""
    frozen = plainly(lambda: with_fresh_head(architecture, teacher, lessons, config))
    if not frozen.trusts_teacher:
        session.monitor.say(
            "The student does better on the shots alone than on the teacher's answers."
        )
        return frozen
    with answered_views(teacher, lessons, architecture.preprocessing, config, session) as views:
        backbone = tuned_backbone(architecture, views, config, session)
        architecture = dataclasses.replace(architecture, backbone=backbone)
        tuned = plainly(lambda: with_fresh_head(architecture, teacher, lessons, config, views))
    if tuned.likely_accuracy < frozen.likely_accuracy:
        session.monitor.say(
            "On the held-out images the pretrained backbone did better, so it stays."
        )
        return frozen
    session.monitor.say("On the held-out images the tuned backbone did better, so it is kept.")
    # Its backbone has seen the shots, so hiding them from the head shows nothing.
    return dataclasses.replace(tuned, is_tuned=True)


def next_student(
    earlier: Model, teacher: Model, lessons: Lessons | None, config: ReadingConfig
) -> Student:
    architecture = _for(teacher.classifier.architecture, earlier.classifier.architecture)
    return with_refitted_head(architecture, earlier, teacher, lessons, config)
