"""What inputs and weights are called once the function that held them has returned."""

import pytest

import microtape as mt

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
from torch import nn  # noqa: E402


class Stem(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(this, hidden_states):
        hidden_states = this.layer(hidden_states)
        return hidden_states.tanh()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(Stem())

    def forward(self, scale, pixel_values):
        return self.stem(pixel_values) * scale


def by_position(net, batch):
    pixels = batch.pop()
    return net(2, pixels)


def by_keyword(net, batch):
    pixels = batch.pop()
    return net(pixel_values=pixels, scale=2)


def with_no_variable(net, batch):
    return net(2, batch.pop())


def after_rebinding(net, batch):
    def helper(pixels):
        pixels = pixels.pop()
        return net(2, pixels)

    return helper(batch)


@pytest.mark.parametrize(
    ("program", "name"),
    [
        (by_position, "pixels"),
        (by_keyword, "pixels"),
        (with_no_variable, "pixel_values"),
        (after_rebinding, "pixels"),
    ],
)
def test_an_input_has_its_outermost_name(program, name):
    net, batch = Net(), [torch.ones(5, 3)]
    with mt.record() as tape:
        program(net, batch)
    assert [node.name for node in mt.Graph.of(tape).nodes if node.value.shape == (5, 3)] == [name]


def test_modules_of_one_class_are_told_apart():
    def program():
        generator, critic, *layers = (nn.Linear(2, 2, bias=False) for _ in range(4))
        x = critic(generator(torch.ones(2)))
        for layer in layers:
            x = layer(x)

    with mt.record() as tape:
        program()
    names = [node.name for node in mt.Graph.of(tape).nodes if node.value.shape == (2, 2)]
    assert names == ["generator.weight", "critic.weight", "layer.weight", "layer#2.weight"]
