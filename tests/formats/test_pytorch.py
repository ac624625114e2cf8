"""A live PyTorch module is opened up where that is faithful, and else only called."""

import numpy as np
import pytest

from butfor._core.formats.registry import open_object, read_network
from butfor._core.graph.decision import Threshold
from butfor._core.graph.opaque import OpaqueModel
from tests.formats.edits import assert_close, four_numbers
from tests.formats.keras_models import inputs_for
from tests.formats.onnx_cases import run

torch = pytest.importorskip("torch")
nn, functional = torch.nn, torch.nn.functional
ROWS = inputs_for("table", (4,))


class Net(nn.Module):
    def __init__(self, body, outputs=2):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last, self.body = nn.Linear(4, 4), nn.Linear(4, outputs), body
        self.norm, self.drop, self.leak = nn.BatchNorm1d(4), nn.Dropout(), nn.PReLU(4)
        self.register_buffer("mean", torch.arange(4.0))

    def forward(self, x):
        return self.body(self, x)


def expected(module):
    with torch.no_grad():
        return module.eval()(torch.tensor(ROWS)).numpy().reshape(len(ROWS), -1)


def residual(net, x):
    x = (x - net.mean) / 2
    y = functional.leaky_relu(net.drop(net.norm(net.first(x))), 0.3)
    y = functional.dropout(net.leak(1 - y) * x.tanh(), 0.5, net.training)
    return torch.sigmoid(net.last(functional.elu(x + y, alpha=0.5)).squeeze(-1))


def test_a_module_in_training_is_read_as_it_evaluates_and_left_as_it_was(tmp_path):
    module = Net(residual, outputs=1)
    module(torch.tensor(ROWS))
    model = open_object(module, "net").bind(four_numbers())
    assert module.training
    assert model.rule == Threshold()
    assert_close(model.predict(ROWS).scores, expected(module))
    network = read_network(module)
    network.write(network.graph, tmp_path / "net.onnx")
    assert_close(run(tmp_path / "net.onnx", ROWS)[0], expected(module))


def test_each_activation_module_agrees():
    steps = [nn.SELU(), nn.SiLU(), nn.GELU("tanh"), nn.Softplus(), nn.Hardsigmoid(), nn.Softsign()]
    for step in (*steps, nn.LogSoftmax(1), nn.ReLU(inplace=True), nn.Flatten()):
        module = nn.Sequential(nn.Linear(4, 3), step)
        assert_close(read_network(module).graph.evaluate(ROWS), expected(module))


def changed_in_place(net, x):
    y = net.first(x)
    functional.relu(net.drop(y), inplace=True)
    return net.last(y)


def added_in_place(net, x):
    skip = hidden = net.first(x)
    hidden += net.norm(x)
    hidden *= 2
    return net.last(skip.sub_(1) + hidden)


def read_before_the_change(net, x):
    hidden = net.first(x)
    before = hidden.tanh()
    hidden.relu_()
    return net.last(before + hidden)


@pytest.mark.parametrize(
    "body",
    [
        changed_in_place,
        added_in_place,
        read_before_the_change,
        lambda net, x: net.last(torch.dropout(net.first(x), 0.5, False)),
        lambda net, x: net.last(functional.softplus(net.first(x), 1, 30)),
        lambda net, x: net.last(functional.leaky_relu_(net.first(x), 0.4)).softmax(1),
        lambda net, x: functional.log_softmax(net.last(torch.flatten(x, 1)), dim=-1),
    ],
)
def test_changes_in_place_and_positional_arguments_are_read(body):
    assert_close(read_network(Net(body)).graph.evaluate(ROWS), expected(Net(body)))


@pytest.mark.parametrize(
    "step",
    [
        lambda x: torch.dropout(x, 0.5, True),
        lambda x: torch.dropout(x, 0.5, train=True),
        lambda x: torch.alpha_dropout(x, 0.5, True),
        lambda x: functional.dropout(x, 0.5),
    ],
)
def test_dropout_that_stays_on_is_not_read_as_nothing(step):
    model = open_object(Net(lambda net, x: net.last(step(x))), "net").bind(four_numbers())
    assert isinstance(model, OpaqueModel)
    assert "dropout" in model.reason


def raised_in_place(net, x):
    skip = hidden = net.first(x)
    hidden **= 2
    return net.last(skip)


def replaced():
    module = Net(lambda net, x: net.last(x))
    module.last.forward = torch.tanh
    return module


def hooked():
    module = Net(lambda net, x: net.last(x))
    module.last.register_forward_hook(lambda _, inputs, output: -output)
    return module


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: Net(lambda net, x: net.last(x.sin())), "'sin'"),
        (lambda: Net(lambda net, x: net.last(x if x.sum() > 0 else -x)), "cannot be traced"),
        (lambda: Net(raised_in_place), "pow"),
        (lambda: Net(lambda net, x: net.last(functional.softplus(x, 1, 0.5))), "'softplus'"),
        (lambda: Net(lambda net, x: net.last(functional.elu_(x + 0, 1.0, 2.0))), "'elu_'"),
        (lambda: Net(lambda net, x: net.last(torch.add(x, x, alpha=3))), "'add'"),
        (replaced, "'last' has had its forward replaced"),
        (hooked, "'last' has a hook"),
    ],
)
def test_what_tracing_would_miss_runs_on_pytorch_and_is_named(make, reason):
    model = open_object(make(), "net").bind(four_numbers())
    assert isinstance(model, OpaqueModel)
    assert reason in model.reason
    np.testing.assert_allclose(model.predict(ROWS).scores, expected(make()), atol=1e-6)
