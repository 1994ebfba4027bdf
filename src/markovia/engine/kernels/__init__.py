"""The compiled work on a block of stretches. Start at `visit`, which calls the rest in order:

`window` fetches rows and has the family's `emitters` find their densities; `seams` and `lead` give
each lane its first prediction; `sweep` runs the recursion, with `cruise` and under the `guard`;
`posterior`, `backtrack` and `report` draw the results; and `review` checks the cuts.
"""
