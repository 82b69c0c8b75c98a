"""The forward pass, the backward pass and the update as one graph under torch.compile."""

import torch
from runner import Eager, mean_loss
from torch import Tensor
from torch.func import functional_call, grad
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from samestep_kit import Setup, serve

Named = dict[str, Tensor]


class Compiled(Eager):
    def __init__(self, setup: Setup) -> None:
        self.capturable = setup.device in ("cuda", "rocm")
        super().__init__(setup)
        self.compiled_step = torch.compile(super().last_logits, fullgraph=True)
        if not self.optimiser:
            return
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        self.named = {name: parameter.detach() for parameter, name in names.items()}
        self.buffers = dict(self.model.named_buffers())
        self.state = {name: self.optimiser.state[parameter] for parameter, name in names.items()}
        self.decays = [
            ([names[x] for x in each["params"]], each["weight_decay"]) for each in self.optimiser.param_groups
        ]

    # Under `grad`, batch norm may update only statistics that were passed in.
    def loss(self, weights: Named, buffers: Named, images: Tensor, labels: Tensor) -> Tensor:
        with self.autocast():
            return mean_loss(functional_call(self.model, (weights, buffers), images), labels)

    def sgd(self, gradients: Named) -> None:
        sgd(
            params=list(self.named.values()),
            d_p_list=[gradients[name] for name in self.named],
            momentum_buffer_list=[self.state[name]["momentum_buffer"] for name in self.named],
            weight_decay=0,
            momentum=self.setup.momentum,
            lr=self.setup.learning_rate,
            dampening=0,
            nesterov=False,
            maximize=False,
        )

    def adamw(self, gradients: Named) -> None:
        wanted = self.setup.optimizer
        for names, decay in self.decays:
            adamw(
                params=[self.named[name] for name in names],
                grads=[gradients[name] for name in names],
                exp_avgs=[self.state[name]["exp_avg"] for name in names],
                exp_avg_sqs=[self.state[name]["exp_avg_sq"] for name in names],
                max_exp_avg_sqs=[],
                state_steps=[self.state[name]["step"] for name in names],
                capturable=self.capturable,
                amsgrad=False,
                beta1=wanted.betas[0],
                beta2=wanted.betas[1],
                lr=self.setup.learning_rate,
                weight_decay=decay,
                eps=wanted.epsilon,
                maximize=False,
            )

    # Written with torch.func, since `backward()` and `optimiser.step()` would each break the graph.
    @torch.compile(fullgraph=True)
    def step(self, images: Tensor, labels: Tensor) -> None:
        update = self.adamw if self.setup.optimizer.name == "adamw" else self.sgd
        update(grad(self.loss)(self.named, self.buffers, images, labels))

    @torch.compile(fullgraph=True)
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images)

    def last_logits(self, x: Tensor) -> Tensor:
        """Compiles the step of one token and leaves the prompt eager, as gpt-fast does."""
        return self.compiled_step(x) if x.shape[1] == 1 else super().last_logits(x)


if __name__ == "__main__":
    serve(Compiled)
