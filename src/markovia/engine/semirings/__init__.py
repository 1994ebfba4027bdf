"""The arithmetics that the recursions run on.

A recursion is written once, in terms of a module called `semiring`, and compiled for each of these:

- `scaled`: plain doubles. The fastest, but it can underflow, so it runs under a guard.
- `extended`: a mantissa and an exponent of its own for every number. Exact however small.
- `max_plus`: logarithms, with the maximum for a sum. It turns the forward algorithm into Viterbi's.

Each module has the same members; `scaled` documents them. Outside tiles, a number of any semiring
is kept as two doubles, its *parts*.
"""
