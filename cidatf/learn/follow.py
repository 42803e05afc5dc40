"""A candidate for each domain of a sequence (F2L)."""

import dataclasses

from cidatf.data.domain import Domain
from cidatf.learn.adaptation.target import Target
from cidatf.learn.f2l.follow import Follower
from cidatf.learn.f2l.state import State
from cidatf.learn.finishing import finished


def follow(follower: Follower, state: State, images: Domain, shots: Domain | None) -> State:
    """Takes in one domain. Only the supervised upper bounds read the labels of its `images`."""
    names, supervised = state.model.class_names, follower.recipe.adapt.alignment == "supervised"
    target = Target.unlabeled(images.images)
    if shots:
        target = Target.of(images.images, *shots.labeled_by(names), ())
    moved = follower.step(state, target, images.positions(names) if supervised else None)
    if follower.align is None:
        return moved
    purpose = f"domain {state.domains} finishing"
    model, _ = finished(moved.model, state.model, target, shots, follower.session, None, purpose)
    specialist = model if moved.specialist is moved.model else moved.specialist
    return dataclasses.replace(moved, model=model, specialist=specialist)
