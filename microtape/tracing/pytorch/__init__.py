"""PyTorch as a source for the Trace. Nothing here runs until the user has imported it.

Recording: `interception` hears of each call, `notes` makes `entry` nodes of it, `ledger` knows
which node a tensor stands for, and `real_passes` watches `backward()`. What no tape saw is read by
`grad_fns`. Looking: `reading` takes the Trace, and `torch_source` runs `backward_walk` over it, in
which `pullbacks` asks PyTorch for each op's gradient.
"""
