import operator

import numpy as np

from tests.ops.table import X, case

at = np.s_
INDICES = [
    at[1],
    at[-1, 2, 0],
    at[np.int64(1)],
    at[np.array(1)],
    at[()],
    at[...],
    at[1:],
    at[::-1, 3:0:-2],
    at[5:],
    at[None, ..., 1, None],
    at[True],
    at[False],
    at[[]],
    at[[2, 0, 2, -1]],
    at[range(2), [1, 1]],
    at[:, [[0, 1], [1, 1]]],
    at[[[0], [2], [0]], [1, 3]],
    at[[0, 0], :, [1, 1]],  # the chosen axis moves to the front
    at[1, :, (0, 0, 1)],
    at[[True, False, True]],
    at[..., np.array([False, True])],
    at[np.arange(12).reshape(3, 4) % 5 == 0],
    at[[True, False, True], [3, 3]],
]


def assigned(x, index, value):
    x = x.copy()
    x[index] = value
    return x


def added(x, index, value):
    x = x.copy()
    x[index] += value
    return x


def sorted_in_place(x):
    x = x.copy()
    assert x.sort(axis=0) is None
    return x


def picked(index):
    return np.empty((3, 4, 2))[index].shape


CASES = [
    *[case("t[i]", X(3, 4, 2), index, call=operator.getitem) for index in INDICES],
    *[case("t[i]=v", X(3, 4, 2), i, X(*picked(i)), call=assigned, edges=False) for i in INDICES],
    *[case("t[i]=v", X(3, 4, 2), index, X(), call=assigned) for index in INDICES[::3]],
    case("t[i]=v", X(3, 4), [0, 2, 0], X(3, 1), call=assigned),
    case("t[i]=v", X(3, 4), 1, X(1, 1, 4), call=assigned, edges=False),
    case("t[i]=v", X(3, 4), [1, 1], X(1, 2, 1), call=assigned, edges=False),
    case("t[i]=v", X(3, 4), at[:, 1], 2, call=assigned),
    case("t[i]+=v", X(3, 4), 1, X(4), call=added),
    case("t[i]+=v", X(4), [1, 1, 3], X(3), call=added),
    case("t[mask]", X(3, 4), call=lambda x: x[x > 0]),
    case("t[order]", X(5), call=lambda x: x[x.argsort()[::-1]]),
    case("t[best]", X(5), call=lambda x: x[x.argmax()]),
    case("t.sort", X(3, 2), call=sorted_in_place),
    case("iter", X(3, 2), call=list),
    case("take", X(3, 4), [[0, 5], [5, -1]]),
    case("take", X(3, 4), 1, 0),
    case("take", X(3, 4), [2, 2, 0], -1),
    case("take", X(3, 4), [True, False], 1),
    *[case("take", X(3, 4), [-5, 1, 9], 1, mode=mode) for mode in ("wrap", "clip")],
    case("take_along_axis", X(2, 3), np.array([[0, 0], [2, -1]]), 1),
    case("take_along_axis", X(2, 3), np.array([[1], [1], [0]]), 0),
    case("take_along_axis", X(1, 3), np.array([[1], [1], [0]]), -1),
    case("take_along_axis", X(2, 3), np.array([5, 5, 0]), None),
]
