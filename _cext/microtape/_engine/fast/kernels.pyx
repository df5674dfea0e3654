"""Ufuncs that NumPy lacks. As ufuncs they get the same shortcuts as NumPy's own."""

cimport numpy as cnp
from cython cimport floating
from numpy cimport npy_intp

from microtape._engine.fast.elementary cimport density, distribution, logistic
from microtape._engine.fast.vectors cimport vectorised

cdef extern from "numpy/ufuncobject.h" nogil:
    void clear_float_errors "PyUFunc_clearfperr"()

cnp.import_array()
cnp.import_ufunc()

cdef enum Curve:
    SIGMOID, NORMAL_PDF, NORMAL_CDF


cdef vectorised gate_loop(
    floating* values, floating* gates, floating* out, npy_intp count, npy_intp* steps
) noexcept nogil:
    cdef npy_intp i
    cdef floating value
    if steps[0] == steps[1] == steps[2] == sizeof(floating):
        for i in range(count):  # kept this plain so that the compiler vectorises it
            value = values[i]
            out[i] = 0 if gates[i] <= 0 else value
    else:
        for i in range(count):
            value = element(values, i * steps[0])[0]
            element(out, i * steps[2])[0] = 0 if element(gates, i * steps[1])[0] <= 0 else value
    clear_float_errors()  # comparing with NaN is no error


cdef vectorised map_packed(
    Curve curve, floating* values, floating* out, npy_intp count
) noexcept nogil:
    cdef npy_intp i
    if curve == SIGMOID:
        for i in range(count):
            out[i] = logistic(values[i])
    elif curve == NORMAL_PDF:
        for i in range(count):
            out[i] = density(values[i])
    else:
        for i in range(count):
            out[i] = distribution(values[i])


cdef inline void map_loop(
    Curve curve, floating* values, floating* out, npy_intp count, npy_intp* steps
) noexcept nogil:
    cdef npy_intp i
    if steps[0] == steps[1] == sizeof(floating):
        map_packed(curve, values, out, count)
    else:
        for i in range(count):
            map_packed(curve, element(values, i * steps[0]), element(out, i * steps[1]), 1)
    clear_float_errors()  # nor is reaching a limit


cdef inline floating* element(floating* start, npy_intp offset) noexcept nogil:
    return <floating*>(<char*>start + offset)


# NumPy calls one loop for both float types; `single` is not NULL for float32.

cdef void gate_any(char** args, npy_intp* count, npy_intp* steps, void* single) noexcept nogil:
    if single:
        gate_loop(<float*>args[0], <float*>args[1], <float*>args[2], count[0], steps)
    else:
        gate_loop(<double*>args[0], <double*>args[1], <double*>args[2], count[0], steps)


cdef void relu_any(char** args, npy_intp* count, npy_intp* steps, void* single) noexcept nogil:
    cdef char* gate_args[3]
    cdef npy_intp gate_steps[3]
    gate_args[:] = [args[0], args[0], args[1]]
    gate_steps[:] = [steps[0], steps[0], steps[1]]
    gate_any(gate_args, count, gate_steps, single)


cdef inline void map_any(
    Curve curve, char** args, npy_intp count, npy_intp* steps, void* single
) noexcept nogil:
    if single:
        map_loop(curve, <float*>args[0], <float*>args[1], count, steps)
    else:
        map_loop(curve, <double*>args[0], <double*>args[1], count, steps)


cdef void sigmoid_any(char** args, npy_intp* count, npy_intp* steps, void* single) noexcept nogil:
    map_any(SIGMOID, args, count[0], steps, single)


cdef void pdf_any(char** args, npy_intp* count, npy_intp* steps, void* single) noexcept nogil:
    map_any(NORMAL_PDF, args, count[0], steps, single)


cdef void cdf_any(char** args, npy_intp* count, npy_intp* steps, void* single) noexcept nogil:
    map_any(NORMAL_CDF, args, count[0], steps, single)


# NumPy keeps pointers into these tables, so they must live as long as the module.
cdef cnp.PyUFuncGenericFunction loops[10]
cdef void* is_single[2]
cdef char unary_types[4]
cdef char binary_types[6]
is_single[:] = [<void*>1, NULL]
unary_types[:] = [cnp.NPY_FLOAT, cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE]
binary_types[:] = [
    cnp.NPY_FLOAT, cnp.NPY_FLOAT, cnp.NPY_FLOAT, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE, cnp.NPY_DOUBLE
]


cdef object make_ufunc(int row, void* loop, int arity, char* name, char* doc):
    loops[2 * row] = loops[2 * row + 1] = <cnp.PyUFuncGenericFunction>loop
    return cnp.PyUFunc_FromFuncAndData(
        &loops[2 * row], is_single, &unary_types[0] if arity == 1 else &binary_types[0],
        2, arity, 1, cnp.PyUFunc_None, name, doc, 0,
    )


gate = make_ufunc(0, <void*>gate_any, 2, "gate", "0 where x2 <= 0, and x1 elsewhere.")
relu = make_ufunc(1, <void*>relu_any, 1, "relu", "0 where x <= 0, and x elsewhere.")
sigmoid = make_ufunc(2, <void*>sigmoid_any, 1, "sigmoid", "1 / (1 + exp(-x)).")
normal_pdf = make_ufunc(3, <void*>pdf_any, 1, "normal_pdf", "The standard normal density.")
normal_cdf = make_ufunc(4, <void*>cdf_any, 1, "normal_cdf", "Its integral up to x.")
