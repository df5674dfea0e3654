"""Backward passes with effects: into `.grad`, as return values, or as a stream."""
