"""All that exists only for speed. `mt.use_shortcuts(False)` turns it off."""

from microtape._engine.fast.heap import expect_large_arrays

expect_large_arrays()
