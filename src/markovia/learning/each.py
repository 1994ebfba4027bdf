def fit_each():
    raise NotImplementedError
