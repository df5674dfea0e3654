"""The group tree: call → loop → statement → op. Cards and folded blocks are its nodes."""
