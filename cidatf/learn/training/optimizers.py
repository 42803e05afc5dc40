"""Adam as one fused kernel, which is quicker to trace and to run, and gentle to a backbone."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from cidatf.recipes import QUICK_HEAD_FACTOR


class Adam(keras.optimizers.Adam):
    """A backbone's weights follow the same schedule, scaled to peak at their own rate at most.

    The networks in `quick` learn `QUICK_HEAD_FACTOR` times as fast as the rest.
    """

    def __init__(
        self,
        schedule: Any,
        peak: float,
        quick: Sequence[keras.Model] = (),
        only_kernels_decay: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(schedule, **options)
        self._peak = peak
        self._quick = {id(variable) for network in quick for variable in network.variables}
        self._only_kernels_decay = only_kernels_decay

    def build(self, variables: list[keras.Variable]) -> None:
        self._factors = [self._factor(variable) for variable in variables]
        if spared := [variable for variable in variables if not self._decays(variable)]:
            self.exclude_from_weight_decay(spared)
        super().build(variables)

    def _factor(self, variable: keras.Variable) -> float:
        if hasattr(variable, "pretrained"):
            return min(1.0, variable.most_rate / self._peak)
        return QUICK_HEAD_FACTOR if id(variable) in self._quick else 1.0

    def _decays(self, variable: keras.Variable) -> bool:
        is_spared = self._only_kernels_decay and variable.ndim < 2
        return not (is_spared or hasattr(variable, "pretrained"))

    @tf.autograph.experimental.do_not_convert
    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        index, step = self._get_variable_index(variable), tf.cast(self.iterations + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._momentums[index].value.handle,
            v=self._velocities[index].value.handle,
            beta1_power=self.beta_1**step,
            beta2_power=self.beta_2**step,
            lr=learning_rate * self._factors[index],
            beta1=self.beta_1,
            beta2=self.beta_2,
            epsilon=self.epsilon,
            grad=tf.convert_to_tensor(gradient),
        )
