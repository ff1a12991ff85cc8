from words import words


def commonest(text: str) -> str:
    found: list[str] = words(text)
    return max(found, key=found.count)
