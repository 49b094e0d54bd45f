"""Networks by name. Only installed code is ever found, whatever a study says."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from burnfed.shared.models.network import Network

# Imported on first use, since some of these take seconds to load.
_NETWORKS = {
    "decoder": "burnfed.shared.models.decoder:Decoder",
    "fusion": "burnfed.shared.models.fusion:Fusion",
    "unet": "burnfed.shared.models.unet:UNet",
}


def network_names() -> list[str]:
    return sorted(_NETWORKS)


def network_class(name: str) -> type["Network"]:
    if name not in _NETWORKS:
        raise ValueError(f"there is no model '{name}'; choose from: {', '.join(network_names())}")
    return resolve_name(_NETWORKS[name])
