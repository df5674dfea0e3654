"""Derived code is run at new inputs, and held to the engine's own gradients."""

import numpy as np
import pytest

import microtape as mt
from tests.ops.table import all_cases
from tests.robustness.programs import Program

ROWS = [row for row in all_cases() if row.inputs and row.slope != "none"]


def results_of(code, inputs):
    variables = dict(inputs)
    with np.errstate(all="ignore"):
        exec(code, variables)
    return variables


def assert_right_at_new_inputs(compute, arrays, others):
    """`compute` takes leaves. The code from `arrays` must give the gradients at `others`."""

    def derived(values):
        leaves = [mt.tensor(v, requires_grad=True, name=f"x{i}") for i, v in enumerate(values)]
        y = compute(leaves)
        return (mt.derive({"y": y}), y, leaves) if y.requires_grad else pytest.skip("no gradient")

    code = derived(arrays)[0].code
    new, y, leaves = derived(others)
    try:
        gradients = mt.grad(y, leaves, allow_unused=True)
    except np.linalg.LinAlgError:
        pytest.skip("it has no derivative")
    kept = {name: np.copy(value) for name, value in new.inputs.items() if not callable(value)}
    found = results_of(code, new.inputs)
    digits = 1e-3 if any(leaf.dtype.itemsize < 8 for leaf in (y, *leaves)) else 1e-6
    np.testing.assert_allclose(found["y"], y.numpy(), digits, digits)
    for leaf, wanted in zip(leaves, gradients, strict=True):
        if leaf.name in new.inputs:
            wanted = np.zeros(leaf.shape) if wanted is None else wanted.numpy()
            assert np.shape(found[f"d{leaf.name}"]) == leaf.shape, code
            np.testing.assert_allclose(found[f"d{leaf.name}"], wanted, digits, digits, err_msg=code)
    assert all(np.array_equal(new.inputs[name], kept[name], True) for name in kept), code


def weighted(results):
    """One real number, to which each element of each result counts differently."""
    total = 0
    for result in results:
        if isinstance(result, mt.Tensor) and result.requires_grad:
            weights = np.cos(np.arange(result.size)).reshape(result.shape)
            result = result.real + 2 * result.imag if result.dtype.kind == "c" else result
            total = total + (result * weights).sum()
    return total if isinstance(total, mt.Tensor) else mt.tensor(0.0)


@pytest.mark.parametrize("row", ROWS, ids=str)
def test_every_op_of_the_table(row):
    assert_right_at_new_inputs(
        lambda leaves: weighted(row.run(row.function, leaves)),
        row.draw(),
        # A whole number that Python itself picked is a branch, and the code keeps to it.
        row.draw() if row.name == "t[best]" else row.draw(np.random.default_rng(1)),
    )


@pytest.mark.parametrize("seed", [*range(0, 900, 6), 643, 847])
def test_a_random_program(seed):
    program, rng = Program(seed, complex_leaves=seed % 5 == 0), np.random.default_rng(seed)
    program.checkpoints = program.checkpoints if seed % 4 else []
    # The programs sit on purpose at ties and in narrow domains, so the new inputs are near.
    others = [
        leaf * (1 + rng.uniform(0, 1e-3, leaf.shape).astype(leaf.dtype)) for leaf in program.leaves
    ]
    assert_right_at_new_inputs(lambda leaves: program.run(leaves)[0], program.leaves, others)
