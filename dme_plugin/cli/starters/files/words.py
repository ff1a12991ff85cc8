def words(text):
    found, word = [], ""
    for character in text + " ":
        if character.isalpha():
            word += character.lower()
        elif word:
            found, word = [*found, word], ""
    return found
