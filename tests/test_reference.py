"""The reference is the standard for everything else, so it is checked against definitions alone."""

import numpy as np
import pytest

from samestep.network.built_in import BUILT_IN
from samestep.network.networks import NetworkSpec, resolve
from samestep.reference import inputs, model, rounding
from samestep.reference.scores import Trial

CONV = {"conv": {"channels": 3, "kernel": 3, "stride": 2, "padding": 1}}
OVERLAPPING = {"kernel": 3, "stride": 2, "padding": 1}
GROUPED = {"heads": 4, "key_heads": 2, "head_width": 4, "rotary": 10, "output_bias": False}


def network(*layers, shape=(1, 9, 8), **more):
    context = {"context": 6} if layers and "embedding" in layers[0] else {}
    spec = NetworkSpec.model_validate({"layers": [*layers, {"dense": 4}], "learning_rate": 0.1} | context | more)
    return resolve("test", spec, (6,) if context else shape, 4, 0)


def sample(net, count=5):
    random = np.random.default_rng(0)
    weights = [weight.astype(float) for weight in inputs.initial_weights(net, 0)]
    if net.context:
        return weights, *random.integers(4, size=(2, count, net.context))
    return weights, random.random((count, *net.layers[0].input)), random.integers(4, size=count)


@pytest.mark.parametrize(
    "layers",
    [
        [],
        [{"dense": 7}, "relu", {"dense": 5}, "tanh"],
        [{"conv": 2}, "relu", "maxpool", {"conv": {"channels": 3, "kernel": 2}}, "tanh"],
        ["maxpool", {"conv": {"channels": 2, "padding": 2}}, CONV, {"maxpool": 3}],
        [{"conv": {"channels": 2, "bias": False}}, "batchnorm", "relu", {"avgpool": 2}, "gelu"],
        ["batchnorm", {"residual": {"body": [CONV, "batchnorm"], "shortcut": [CONV]}}, "avgpool"],
        ["tanh", {"residual": ["gelu", {"conv": {"channels": 1, "padding": 1}}]}, {"dense": 6}, "batchnorm"],
        [{"residual": {"body": ["flatten"], "shortcut": [{"dense": 72}]}}, {"layernorm": {"bias": False}}],
        [{"embedding": 6}, {"repeat": {"times": 2, "layers": [{"residual": ["layernorm", {"attention": 3}]}]}}],
        [{"embedding": 4}, {"attention": {"heads": 1, "bias": False}}, {"dense": {"units": 5, "bias": False}}, "relu"],
        [
            {"conv": 4},
            {"conv": {"channels": 6, "groups": 2, "stride": 2}},
            "silu",
            "upsample",
            {"concat": ["gelu-tanh"]},
        ],
        [
            {"conv": 2},
            {"maxpool": OVERLAPPING},
            {"avgpool": OVERLAPPING},
            {"gated": {"body": [CONV], "shortcut": [CONV]}},
        ],
        [{"embedding": {"width": 5, "positions": False}}, "rmsnorm", {"attention": GROUPED}, "unembedding", "tanh"],
        [{"embedding": 4}, {"attention": {"heads": 2, "causal": False}}, {"concat": [{"dense": 3}]}],
    ],
)
def test_gradients_match_finite_differences(layers):
    net = network(*layers)
    weights, images, labels = sample(net)
    assert model.margins(net, weights, images).min() > 1e-5
    _, gradients = model.loss_and_gradients(net, weights, images, labels)
    for tensor, weight, gradient in zip(net.tensors.values(), weights, gradients, strict=True):
        for index in list(np.ndindex(weight.shape))[:: 1 + weight.size // 20] if tensor.trained else ():
            losses = []
            for step in (1e-6, -2e-6):
                weight[index] += step
                losses.append(model.loss_and_gradients(net, weights, images, labels)[0])
            weight[index] += 1e-6
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)


def test_forward_pass_is_cross_correlation_then_pooling_flattened_channels_first():
    net = network(CONV, "maxpool", shape=(2, 9, 8))
    (kernel, bias, dense, offset), images, _ = sample(net, 1)
    padded = np.pad(images[0], ((0, 0), (1, 1), (1, 1)))
    conv = np.empty((3, 5, 4))
    for c, y, x in np.ndindex(conv.shape):
        conv[c, y, x] = (kernel[c] * padded[:, 2 * y : 2 * y + 3, 2 * x : 2 * x + 3]).sum() + bias[c]
    pooled = [conv[c, 2 * y : 2 * y + 2, 2 * x : 2 * x + 2].max() for c, y, x in np.ndindex(3, 2, 2)]
    assert model.logits(net, [kernel, bias, dense, offset], images)[0] == pytest.approx(dense @ pooled + offset)


def test_a_batch_of_copies_is_computed_once_and_gives_what_the_whole_batch_does():
    net = network(CONV, "batchnorm", "tanh")
    weights, images, labels = sample(net, 3)
    in_a_row, in_turn = np.arange(3).repeat(4), np.tile(np.arange(3), 4)
    assert (model.copies_in(images[in_a_row]), model.copies_in(images[in_turn])) == (4, 1)
    once, whole = (model.loss_and_gradients(net, weights, images[rows], labels[rows]) for rows in (in_a_row, in_turn))
    assert once[0] == pytest.approx(whole[0])
    assert np.concatenate(once[1], axis=None) == pytest.approx(np.concatenate(whole[1], axis=None), abs=1e-12)


def test_update_is_sgd_with_momentum():
    net = network()
    start, images, labels = sample(net)
    first = model.loss_and_gradients(net, start, images, labels)[1]
    middle = [weight - 0.1 * gradient for weight, gradient in zip(start, first, strict=True)]
    second = model.loss_and_gradients(net, middle, images, labels)[1]
    end = model.Trainer(net, start).run(images, labels, np.array([range(5)] * 2))
    assert end[0] == pytest.approx(middle[0] - 0.1 * (0.9 * first[0] + second[0]))


def test_adamw_corrects_its_bias_and_decays_matrices_only():
    net = network(optimizer={"name": "adamw", "betas": [0.8, 0.9], "weight_decay": 0.5})
    start, images, labels = sample(net)
    first = model.loss_and_gradients(net, start, images, labels)[1]
    middle = [w * kept - 0.1 * g / (abs(g) + 1e-8) for w, g, kept in zip(start, first, (0.95, 1), strict=True)]
    second = model.loss_and_gradients(net, middle, images, labels)[1]
    end = model.Trainer(net, start).run(images, labels, np.array([range(5)] * 2))
    for at, kept in enumerate((0.95, 1)):
        mean, square = (0.8 * first[at] + second[at]) / 1.8, (0.9 * first[at] ** 2 + second[at] ** 2) / 1.9
        assert end[at] == pytest.approx(middle[at] * kept - 0.1 * mean / (np.sqrt(square) + 1e-8))


def test_batch_norm_keeps_an_unbiased_running_variance_and_infers_with_it():
    net = network("flatten", "batchnorm", shape=(1, 1, 3))
    start, images, labels = sample(net)
    x, (scale, shift, mean, variance, dense, offset) = images.reshape(5, 3), start
    end = model.Trainer(net, start).run(images, labels, np.array([range(5)]))
    assert end[2] == pytest.approx(0.9 * mean + 0.1 * x.mean(axis=0))
    assert end[3] == pytest.approx(0.9 * variance + 0.1 * ((x - x.mean(axis=0)) ** 2).sum(axis=0) / 4)
    inferred = ((x - mean) / np.sqrt(variance + 1e-5) * scale + shift) @ dense.T + offset
    assert model.logits(net, start, images) == pytest.approx(inferred)


def test_attention_mixes_each_head_of_the_places_so_far():
    net = network({"embedding": 4}, {"attention": 2})
    weights, tokens, _ = sample(net, 2)
    token, position, query, query_bias, key, value, value_bias, output, output_bias, dense, offset = weights
    x, mixed = token[tokens[1]] + position, np.empty((6, 4))
    for place, head in ((place, head) for place in range(6) for head in (slice(0, 2), slice(2, 4))):
        seen = x[: place + 1]
        shares = np.exp(seen @ key[head].T @ (query[head] @ x[place] + query_bias[head]) / np.sqrt(2))
        mixed[place, head] = shares / shares.sum() @ (seen @ value[head].T + value_bias[head])
    assert model.logits(net, weights, tokens)[1] == pytest.approx((mixed @ output.T + output_bias) @ dense.T + offset)


def test_margins_see_near_ties_and_ignore_exact_ones():
    net = network("maxpool", shape=(1, 2, 2))
    images = np.array([[0.5, 0.5, 0.25, 0], [0.5, 0.5 - 1e-7, 0, 0]]).reshape(2, 1, 2, 2)
    assert model.margins(net, sample(net)[0], images) == pytest.approx([0.25, 1e-7])


@pytest.mark.parametrize(("name", "flop"), [("mlp", 409_088), ("cnn", 1_055_040)])
def test_dense_count(name, flop):
    assert resolve(name, NetworkSpec.model_validate(BUILT_IN[name]), (1, 28, 28), 10, 128).flop == pytest.approx(
        flop, 1e-3
    )


def test_rounding_is_to_nearest_and_ties_to_even():
    x = np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -1 - 2**-10])
    assert rounding.bf16(x).tolist() == [1, 1 + 2**-6, 1 + 2**-7, -1]
    assert rounding.tf32(x)[3] == x[3]


def test_a_tensor_with_no_update_must_stay_and_does_not_weaken_the_check():
    start, change = [np.ones(4), np.ones(4)], [np.full(4, 0.01), np.zeros(4)]
    trial = Trial(start, np.empty(0), None, ["moving", "still"], start, change)
    assert trial.score([np.full(4, 1.01), np.ones(4)]).value < 1
    assert trial.score([np.full(4, 1.01), np.full(4, 1.0001)]).worst == "still"
    assert trial.score([np.full(4, 1.01001), np.ones(4)]).value > 100
