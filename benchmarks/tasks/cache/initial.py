from collections import OrderedDict


class Policy:
    """Least recently used."""

    def __init__(self, capacity):
        self.order = OrderedDict()

    def hit(self, key):
        self.order.move_to_end(key)

    def miss(self, key, full):
        victim = self.order.popitem(last=False)[0] if full else None
        self.order[key] = None
        return victim
