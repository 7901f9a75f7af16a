def discounted(price, percent):
    return price
