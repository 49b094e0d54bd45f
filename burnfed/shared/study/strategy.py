"""How a task's rounds are combined."""

from typing import Literal

from pydantic import Field

from burnfed.shared.records import Record


class Strategy(Record):
    name: Literal["fedavg", "fedprox", "fedavgm", "fedadam", "median", "trimmed-mean", "multi-krum"] = (
        "fedavg"
    )
    proximal_mu: float = Field(0.1, ge=0, le=100)
    """fedprox: the pull of local training towards the global weights."""
    server_momentum: float = Field(0.5, ge=0, lt=1)
    """fedavgm."""
    server_learning_rate: float = Field(0.01, gt=0, le=1)
    """fedadam."""
    trim_share: float = Field(0.2, ge=0, lt=0.5)
    """trimmed-mean: the share of sites dropped from each end, for each weight.
    multi-krum: the share of sites dropped whole, in each round."""
    site_share: float = Field(1, gt=0, le=1)
    """The share of the sites drawn for each round."""
    local_batchnorm: bool = False
    fine_tune_rounds: int = Field(0, ge=0, le=100)
    """Rounds that each site trains alone on the finished model, for its own use."""

    @property
    def needs_single_terms(self) -> bool:
        return self.name in ("median", "trimmed-mean", "multi-krum")

    @property
    def personalises(self) -> bool:
        return self.local_batchnorm or self.fine_tune_rounds > 0
