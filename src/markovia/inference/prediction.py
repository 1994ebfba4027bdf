def row_log_likelihoods(model, data):
    raise NotImplementedError


def predict(model, data):
    raise NotImplementedError
