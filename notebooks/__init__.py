"""The course, packaged so that `microtape lab` can copy it."""
