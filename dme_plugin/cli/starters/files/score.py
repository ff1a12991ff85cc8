"""A failed check leaves the candidate without a score. The last line that is printed is the score."""

import random
import time

from counts import commonest

assert commonest("One, two; TWO three") == "two"
assert commonest("b a a b") == "b"

vocabulary = ["".join(random.choices("abcdefgh", k=5)) for _ in range(300)]
text = ", ".join(random.choices(vocabulary, k=2000) + [vocabulary[0].upper()] * 100)
began = time.perf_counter()
answer = commonest(text)
seconds = time.perf_counter() - began
assert answer == vocabulary[0]
print(seconds)
