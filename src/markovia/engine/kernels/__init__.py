"""The compiled work on a block of chunks. Start at `visit`, which calls the rest in order:

`window` fetches rows and has the family's `emitters` find their densities; `warming` or a
`lead` gives each lane its first prediction; `sweep` runs the recursion between the `messages`, with
`cruise` and under the `guard`; `posterior`, `backtrack` and `report` draw the results; and
`review` checks the boundaries.
"""
