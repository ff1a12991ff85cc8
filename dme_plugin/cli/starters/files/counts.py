from words import words


def commonest(text):
    found = words(text)
    return max(found, key=found.count)
