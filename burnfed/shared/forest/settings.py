"""What a study may set about the forest, and the limits that sites hold every question to."""

from typing import Literal

from pydantic import Field

from burnfed.shared.records import Record

MAX_TREES = 2000
MAX_DEPTH = 12
MAX_BINS = 32
MAX_CLASSES = 16
MAX_FEATURES = 16_384

Block = Literal["colour", "gabor", "lbp", "encoder", "network"]


class ForestSettings(Record):
    features: tuple[Block, ...] = Field(default=("colour", "gabor", "encoder"), min_length=1, max_length=5)
    ranking_trees: int = Field(default=600, ge=1, le=MAX_TREES)
    trees: int = Field(default=300, ge=1, le=MAX_TREES)
    kept_features: int = Field(default=200, ge=1, le=MAX_FEATURES)
    depth: int = Field(default=8, ge=1, le=MAX_DEPTH)
    bins: int = Field(default=4, ge=2, le=MAX_BINS)
    min_split_photos: int = Field(default=30, ge=2, le=100_000)
    min_leaf_photos: int = Field(default=5, ge=1, le=100_000)
