def time_to(model, states, covariates):
    raise NotImplementedError


def mean_stays(model, covariates):
    raise NotImplementedError
