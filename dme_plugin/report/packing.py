"""Data and text, made small enough for the page."""

import base64
import zlib

import msgspec

MOST_CHARACTERS = 300_000  # in one text; 32,000 tokens are about 130,000

encode = msgspec.json.Encoder().encode


def packed(data: object) -> str:
    """Base64 holds nothing that HTML could read as markup."""
    return base64.b64encode(zlib.compress(encode(data), 5)).decode()


def rounded(value: float, digits: int) -> float:
    return value and float(f"{value:.{digits}g}")


def clip(text: str, most: int = MOST_CHARACTERS) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[… {len(text) - most // 2 * 2:,} characters left out …]\n{text[-(most // 2) :]}"
