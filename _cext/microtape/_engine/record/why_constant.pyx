"""Why a value that stems from tracked ones is a constant. All that is made from it shares this."""

cimport cython

cdef tuple KINDS = ("whole", "stored_gradient", "gradient", "update")


@cython.final
@cython.no_gc
@cython.freelist(16)
cdef class WhyConstant:
    """It names nodes by their serial numbers, so it keeps no graph alive."""

    @property
    def kind(self):
        return KINDS[<int>self.rank]


cdef WhyConstant new_why_constant(Rank rank, Call call, int offset):
    cdef WhyConstant why = WhyConstant.__new__(WhyConstant)
    why.rank, why.call, why.offset = rank, call, offset
    return why
