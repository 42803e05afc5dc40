"""Adam as one fused kernel, which is quicker to trace and to run, and gentle to a backbone."""

from typing import Any

import keras
import tensorflow as tf

from cidatf.recipes import BACKBONE_RATE


class Adam(keras.optimizers.Adam):
    """A backbone's weights follow the same schedule, scaled to peak at `BACKBONE_RATE` at most."""

    def __init__(self, schedule: Any, peak: float, **options: Any) -> None:
        super().__init__(schedule, **options)
        self._backbone_factor = min(1.0, BACKBONE_RATE / peak)

    def build(self, variables: list[keras.Variable]) -> None:
        pretrained = [hasattr(variable, "pretrained") for variable in variables]
        self._factors = [self._backbone_factor if gentle else 1.0 for gentle in pretrained]
        if any(pretrained):
            self.exclude_from_weight_decay([v for v in variables if hasattr(v, "pretrained")])
        super().build(variables)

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
