from microtape._engine.core.plan cimport Plan

cdef list ops_with_ties(Plan plan)
cdef list seeds_of_nan(list seeds)
