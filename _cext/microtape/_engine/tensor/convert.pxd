cimport numpy as cnp

cdef cnp.ndarray copy_data(object data, object dtype, bint differentiable)
cdef cnp.ndarray numeric_array(object array, str subject)
