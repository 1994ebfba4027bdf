class Backtest:
    pass


def backtest():
    raise NotImplementedError
