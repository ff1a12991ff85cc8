def words(text: str) -> list[str]:
    found, word = list[str](), ""
    for character in text + " ":
        if character.isalpha():
            word += character.lower()
        elif word:
            found, word = [*found, word], ""
    return found
