def total(prices):
    return sum(prices)


def unused():
    return None
