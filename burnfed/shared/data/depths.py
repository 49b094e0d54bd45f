"""The depth classes, and the other names that clinicians give them."""

import re
import unicodedata

DEPTHS = ("first", "second", "superficial-partial", "deep-partial", "third")

# Whole labels, less spaces, punctuation and the words in _FILLER.
_SYNONYMS = {
    "first": "first 1st i superficial epidermal erythema",
    "second": "second 2nd ii partial dermal",
    "superficial-partial": "superficialpartial superficialdermal iia 2a superficialsecond secondsuperficial "
    "superficial2nd 2ndsuperficial",
    "deep-partial": "deeppartial deepdermal iib 2b deepsecond seconddeep deep2nd 2nddeep",
    "third": "third 3rd iii full fourth 4th iv",
}
_DEPTH_OF = {word: depth for depth, words in _SYNONYMS.items() for word in words.split()}
_DEPTH_OF_DEGREE = {"1": "first", "2": "second", "3": "third", "4": "third"}
_FILLER = re.compile(r"degree|thickness|burns?|grade|[\s_\-–\u2010.,()°]")


def depth_named(text: str) -> str | None:
    plain = unicodedata.normalize("NFKC", text.replace("º", "°")).lower()
    # Without its dash, the range I-II would spell III.
    is_range = re.search(r"\b[iv]+ +[iv]+[ab]?\b", _FILLER.sub(" ", plain))
    word = "" if is_range else _FILLER.sub("", plain)
    if word in _DEPTH_OF_DEGREE and re.search("degree|°", plain):
        return _DEPTH_OF_DEGREE[word]
    return _DEPTH_OF.get(word)


def deepest(*depths: str) -> str:
    return max(depths, key=DEPTHS.index)


def agree(first: str, second: str) -> bool:
    """Second degree covers both partial thicknesses."""
    return first == second or ("second" in (first, second) and "partial" in first + second)
