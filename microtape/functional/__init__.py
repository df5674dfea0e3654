"""Transforms: each takes a function, and returns a function that computes its derivatives.

Arguments may be numbers, ndarrays, tensors, or lists, tuples and dicts of them. `argnums` says
which argument to differentiate by; a tuple of positions gives a tuple of results. Transforms
nest, and leave every `.grad` alone. A result is tracked only if an argument or a value that the
function captured is.

>>> from microtape.functional import grad
>>> grad(grad(lambda x: x**3))(2.0)
tensor(12.)
"""

from microtape.functional.elementwise import derivative
from microtape.functional.stateless import functional_call
from microtape.functional.transforms import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from microtape.ops.translations import translating

__all__ = [
    "derivative",
    "functional_call",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "value_and_grad",
    "vjp",
]
__getattr__ = translating("functional")
