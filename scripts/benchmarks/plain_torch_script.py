"""`resnet` and `gpt` as a user would write them in PyTorch, with nothing of the `torch` runner's.

The kit only brings the data and the batches. The networks are fixed, and start from PyTorch's own initial weights.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

from samestep_kit import Floats, Indices, Runner, Setup, serve

WIDTH, HEADS, CONTEXT = 128, 4, 64


def conv_and_norm(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(before, after, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(after))


class BasicBlock(nn.Module):
    def __init__(self, before: int, after: int, stride: int) -> None:
        super().__init__()
        self.first, self.second = conv_and_norm(before, after, stride=stride), conv_and_norm(after, after)
        self.shortcut = conv_and_norm(before, after, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x).relu_())
        y += self.shortcut(x)
        return y.relu_()


def resnet(channels: int, classes: int) -> nn.Module:
    stem = conv_and_norm(channels, 16), nn.ReLU(inplace=True)
    blocks = BasicBlock(16, 16, 1), BasicBlock(16, 32, 2), BasicBlock(32, 64, 2)
    return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm, self.qkv, self.mix = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 512), nn.GELU(), nn.Linear(512, WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (y.unflatten(2, (HEADS, -1)).transpose(1, 2) for y in self.qkv(self.norm(x)).chunk(3, 2))
        x = x + self.mix(scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class GPT(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.token, self.position = nn.Embedding(vocabulary, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.rest = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, vocabulary))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.rest(self.token(tokens) + self.position(torch.arange(CONTEXT)))


class Plain(Runner):
    version = torch.__version__

    def __init__(self, setup: Setup) -> None:
        torch.set_num_threads(setup.threads)
        self.setup = setup
        self.inputs, self.labels = torch.from_numpy(setup.images), torch.from_numpy(setup.labels).long()

    def load(self, weights: list[Floats]) -> None:
        torch.manual_seed(0)
        if self.setup.context:
            self.model = GPT(self.setup.classes)
            matrices, vectors = ([x for x in self.model.parameters() if x.dim() == rank] for rank in (2, 1))
            groups = [{"params": matrices, "weight_decay": 0.1}, {"params": vectors, "weight_decay": 0}]
            self.optimiser = torch.optim.AdamW(groups, 1e-3, (0.9, 0.99))
        else:
            self.model = resnet(self.setup.shape[0], self.setup.classes)
            self.optimiser = torch.optim.SGD(self.model.parameters(), 0.01, 0.9)
        key_biases = WIDTH * sum(isinstance(module, Block) for module in self.model.modules())
        size = sum(x.numel() for x in self.model.parameters()) - key_biases
        if size != sum(math.prod(slot.shape) for slot in self.setup.tensors if slot.trained):
            raise ValueError("the plain script has only the built-in resnet and gpt")

    def train(self, batches: Indices) -> None:
        for rows in torch.from_numpy(batches):
            logits = self.model(self.inputs[rows])
            loss = cross_entropy(logits.view(-1, logits.size(-1)), self.labels[rows].view(-1))
            self.optimiser.zero_grad()
            loss.backward()
            self.optimiser.step()


if __name__ == "__main__":
    serve(Plain)
