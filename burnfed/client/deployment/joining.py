"""`burnfed join`: settle the site's settings, enrol if invited, and stay connected."""

import os
from pathlib import Path
from typing import Any

from burnfed.client.deployment.dialling import Unreachable
from burnfed.client.deployment.enrolling import (
    enrol,
    membership_of,
    read_invitation,
    standing,
    standing_fault,
)
from burnfed.client.deployment.node import Node
from burnfed.client.home import Home, SiteSettings
from burnfed.shared.enrolment import Invitation
from burnfed.shared.errors import InputError
from burnfed.shared.hub import FOLDER_VARIABLE
from burnfed.shared.progress import log
from burnfed.shared.running import running_in


def join(home: Home, invitation_file: Path | None, changes: dict[str, Any], address: str | None) -> None:
    """`changes` are settings given on the command line. They are remembered."""
    invitation = read_invitation(invitation_file) if invitation_file else None
    settings = settings_for(home, invitation, changes, address)
    with running_in(home.folder):
        set_up(home, settings, invitation)
        assert settings.membership is not None
        Node(home, settings.membership).run()


def settings_for(
    home: Home, invitation: Invitation | None, changes: dict[str, Any], address: str | None = None
) -> SiteSettings:
    known = home.settings() if invitation is None or home.settings_file.exists() else None
    membership = known.membership if known else None
    if invitation:
        if membership and (membership.site, membership.authority) != (invitation.site, invitation.authority):
            raise InputError(
                f"{home.folder} belongs to {membership.site}, which joined {membership.address} by another "
                "invitation. Give this one its own folder with --home."
            )
        membership = membership_of(invitation)
    if membership is None:
        raise InputError(f"{home.folder} has joined no coordinator. Give an invitation.")
    stated = {**membership.model_dump(), "address": address or membership.address}
    try:
        return SiteSettings.model_validate(
            {
                **(known.model_dump() if known else {}),
                **changes,
                "name": membership.site,
                "membership": stated,
            }
        )
    except ValueError as error:
        raise InputError(f"--coordinator '{address}' is not an address. Give HOST:PORT.") from error


def set_up(home: Home, settings: SiteSettings, invitation: Invitation | None) -> None:
    """A start that changes nothing checks nothing, so that a restarted site is back within seconds."""
    assert settings.membership is not None
    use_weights(settings)
    known = home.settings() if home.settings_file.exists() else None
    if invitation and known is None:
        # Before the slow check of the data, which in turn comes before the invitation is used up.
        verdict = standing(home, settings.membership, invitation.token)
        if fault := standing_fault(verdict, invited=True):
            raise InputError(fault)
    if settings != known:
        _check_data(settings)
    if invitation and (known is None or _is_out(home, settings)):
        enrol(home, settings.membership, invitation.token)
    if settings != known:
        home.save_settings(settings)
        _show_policy(home)


def use_weights(settings: SiteSettings) -> None:
    if settings.weights:
        os.environ[FOLDER_VARIABLE] = str(settings.weights)


def _is_out(home: Home, settings: SiteSettings) -> bool:
    """A service may pass its old invitation at every start, even while the coordinator is down."""
    assert settings.membership is not None
    try:
        return standing(home, settings.membership).standing != "member"
    except Unreachable:
        return False


def _show_policy(home: Home) -> None:
    from burnfed.client.policy import load_policy, policy_file

    load_policy(home)
    log.info("%s says what studies may do here.", policy_file(home))


def _check_data(settings: SiteSettings) -> None:
    from burnfed.client.snapshot import scan

    if not settings.data:
        raise InputError("Name the site's photos with --data FOLDER.")
    if settings.weights and not settings.weights.is_dir():
        raise InputError(
            f"--weights {settings.weights} is not a folder. Give the one that holds the encoder."
        )
    samples = scan(settings)
    log.info("%d photos of %d patients.", len(samples), len({sample.group for sample in samples}))
