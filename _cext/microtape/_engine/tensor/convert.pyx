"""Turn users' data into arrays of numbers, or say why it cannot be done."""

cimport numpy as cnp

from collections.abc import Iterator, Mapping, Set, ValuesView

import numpy as np

cnp.import_array()

cdef enum:
    MAX_DIMENSIONS = 64  # NumPy's own limit

cdef object Scalar = np.generic
cdef dict REFUSALS = {
    "U": "text. Convert it to numbers first, with float() or an encoding",
    "S": "text. Convert it to numbers first, with float() or an encoding",
    "T": "text. Convert it to numbers first, with float() or an encoding",
    "O": (
        "object data, such as text or mixed table columns. "
        "Convert it first, for instance with np.array(data, dtype=float)"
    ),
}


cdef cnp.ndarray copy_data(object data, object dtype, bint differentiable):
    """A private copy of `data`. If it is to be `differentiable`, Python ints become floats."""
    cdef bint plain = is_plain_python(data, 0)
    try:  # asarray first, because some objects ignore NumPy's request for a copy
        array = np.array(data if plain else np.asarray(data), order="C")
    except ValueError as error:
        if not isinstance(data, (list, tuple)):
            raise
        raise ValueError(
            "A tensor cannot hold ragged data: every row must have the same length. "
            "Pad the short rows, or keep a list of tensors."
        ) from error
    if plain and array.dtype.kind == "O":  # ints too big for int64
        array = array.astype(np.float64)
    array = numeric_array(array, "A tensor")
    if dtype is not None:
        if array.dtype.kind == "c" and np.dtype(dtype).kind in "iuf":
            raise TypeError(
                f"A tensor of dtype {np.dtype(dtype)} cannot hold complex numbers: their imaginary "
                "parts would be lost. Give a complex dtype, or take .real first."
            )
        array = numeric_array(array.astype(dtype), "A tensor")
    elif differentiable and plain and array.dtype.kind not in "bc":
        array = array.astype(np.float64)
    return array


cdef bint is_plain_python(object data, int depth) except -1:
    """Whether `data` holds Python numbers only. Refuses what NumPy would silently spoil."""
    cdef bint plain = True
    if type(data) is float or type(data) is int or type(data) is bool or type(data) is range:
        return True
    if isinstance(data, (list, tuple)):
        if depth == MAX_DIMENSIONS:
            raise ValueError(f"A tensor has at most {MAX_DIMENSIONS} axes; this list nests deeper.")
        for item in data:
            plain &= is_plain_python(item, depth + 1)
        return plain
    if cnp.PyArray_CheckExact(data) or isinstance(data, Scalar):
        return False
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise TypeError(
            "A tensor cannot hold a masked array: the mask would be lost. "
            "Use array.filled(0), and apply the mask with mt.where."
        )
    if data is None:
        raise TypeError(
            "A tensor cannot hold the object None. A .grad is None until backward() reaches "
            "it, and a function gives None if it has no `return`."
        )
    if isinstance(data, (Iterator, Set, Mapping, ValuesView)):
        raise TypeError(
            f"A tensor cannot hold a {type(data).__name__} object. Put the numbers in a list."
        )
    if depth > 0 and getattr(data, "requires_grad", False) is True:
        raise TypeError(
            "This list holds tensors that require grad, and copying their numbers would lose "
            "their gradients. Join them with mt.stack([...]), or take .item() of each."
        )
    return False


cdef cnp.ndarray numeric_array(object array, str subject):
    """Check that `array` holds numbers or bools, and put it in a form C can read."""
    cdef int number_type = cnp.PyArray_TYPE(<cnp.ndarray>array)
    if number_type == cnp.NPY_LONGDOUBLE:
        return array.astype(np.float64)
    if number_type == cnp.NPY_CLONGDOUBLE:
        return array.astype(np.complex128)
    if number_type <= cnp.NPY_CDOUBLE or number_type == cnp.NPY_FLOAT16:
        if cnp.PyArray_ISBEHAVED_RO(<cnp.ndarray>array):
            return array
        return array.astype(array.dtype.newbyteorder("="))
    what = REFUSALS.get(array.dtype.kind, f"{array.dtype} data. Convert it to numbers first")
    raise TypeError(f"{subject} cannot hold {what}.")
