"""The compiled work on a batch of chunks. Start at `run_chunks`, which calls the rest in order:

`window` fetches rows and has the components' kernels fill the tiles (see `calls`); `warmup` or a
`sequential_pass` gives each lane its first prediction; `sweep` runs the recursion from one set of
boundary `messages` to the next, under the `guard`; and `posterior`, `backtrack` and `results` draw
the answers. Afterwards `agreement` checks the boundaries.
"""
