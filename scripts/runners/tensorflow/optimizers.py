"""The two optimisers, each on TensorFlow's fused update."""

import tensorflow as tf

from samestep_kit import Setup


class Momentum:
    def __init__(self, setup: Setup, weights: list[tf.Variable]) -> None:
        self.weights = weights
        self.rates = {"lr": setup.learning_rate, "momentum": setup.momentum}
        self.state = [tf.Variable(tf.zeros_like(weight)) for weight in weights]

    def apply(self, gradients: list[tf.Tensor]) -> None:
        for weight, velocity, gradient in zip(self.weights, self.state, gradients, strict=True):
            tf.raw_ops.ResourceApplyKerasMomentum(var=weight.handle, accum=velocity.handle, grad=gradient, **self.rates)


class AdamW:
    def __init__(self, setup: Setup, weights: list[tf.Variable]) -> None:
        self.weights, self.rate, self.settings = weights, setup.learning_rate, setup.optimizer
        self.decays = [slot.decays for slot in setup.tensors if slot.trained]
        self.count = tf.Variable(0.0)
        self.means = [tf.Variable(tf.zeros_like(weight)) for weight in weights]
        self.squares = [tf.Variable(tf.zeros_like(weight)) for weight in weights]
        self.state = [self.count, *self.means, *self.squares]

    def apply(self, gradients: list[tf.Tensor]) -> None:
        count = self.count.assign_add(1.0)
        beta1, beta2 = self.settings.betas
        rates = {"lr": self.rate, "beta1": beta1, "beta2": beta2, "epsilon": self.settings.epsilon}
        rates |= {"beta1_power": beta1**count, "beta2_power": beta2**count}
        for weight, decays, m, v, gradient in zip(
            self.weights, self.decays, self.means, self.squares, gradients, strict=True
        ):
            if decays:
                weight.assign_sub(self.rate * self.settings.weight_decay * weight)
            tf.raw_ops.ResourceApplyAdam(var=weight.handle, m=m.handle, v=v.handle, grad=gradient, **rates)
