def outcomes(*a):
    return []


def show(r):
    pass
