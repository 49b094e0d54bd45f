"""`burnfed server status`: the roster, joined with what the running coordinator knows."""

from typing import Any

from burnfed.server.deployment.channel import Channel, NotRunning
from burnfed.server.deployment.folder import Coordinator
from burnfed.server.deployment.roster import Roster


def status(coordinator: Coordinator) -> dict[str, Any]:
    live = tell(coordinator, "status")
    states = {site: facts["state"] for site, facts in live["sites"].items()} if live else {}
    latest = {seat.site: seat.standing for seat in Roster(coordinator).seats()}
    sites = []
    for name, standing in sorted(latest.items()):
        state = states.get(name, "offline") if standing == "member" else standing
        sites.append({"name": name, "online": state in ("idle", "working"), "state": state})
    return {
        "running": live is not None,
        "address": coordinator.settings().address,
        "certificate_expires": coordinator.certificates.expiry().date().isoformat(),
        "sites": sites,
        "study": live["study"] if live else None,
    }


def tell(coordinator: Coordinator, verb: str) -> Any:
    """None if it is not running. Any call also makes it read the roster anew."""
    try:
        with Channel(coordinator) as channel:
            return channel.ask(verb)
    except NotRunning:
        return None
