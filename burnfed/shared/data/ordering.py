"""The order in which people list a column's values."""

import re


def numbers_in_order(text: str) -> str:
    """A sort key that puts "site 9" before "site 10"."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)
