"""The errors and warnings that callers may want to catch by name."""


class ImpossibleDataError(ValueError):
    """The model gives the data probability zero, so their states are undefined."""


class FitWarning(UserWarning):
    """A fit is valid but needs a second look: a collapsed or idle state, a constant column."""
