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


def join(home: Home, invitation_file: Path | None, changes: dict[str, Any]) -> None:
    """`changes` are settings given on the command line. They are remembered."""
    invitation = read_invitation(invitation_file) if invitation_file else None
    settings = settings_for(home, invitation, changes)
    with running_in(home.folder):
        set_up(home, settings, invitation)
        Node(home, settings.joined).run()


def settings_for(home: Home, invitation: Invitation | None, changes: dict[str, Any]) -> SiteSettings:
    if invitation is None:
        known = home.settings()
        membership = known.joined
    else:
        known = home.saved_settings() or SiteSettings(name=invitation.site)
        membership = membership_of(invitation)
        before = known.membership or membership
        if (before.site, before.authority) != (membership.site, membership.authority):
            raise InputError(
                f"{home.folder} belongs to {before.site}, which joined {before.address} by another "
                "invitation. Give this one its own folder with --home."
            )
    try:
        settings = SiteSettings.model_validate(known.model_dump() | changes)
    except ValueError as error:
        raise InputError(
            f"--coordinator '{changes['coordinator']}' is not an address. Give HOST:PORT."
        ) from error
    among_photos = any(home.folder.resolve().is_relative_to(data.resolve()) for data in settings.data)
    if among_photos and known.membership is None:
        raise InputError(f"{home.folder} is inside the data. Give --home a folder of its own.")
    membership = membership.model_copy(update={"address": settings.coordinator or membership.address})
    return settings.model_copy(update={"membership": membership})


def set_up(home: Home, settings: SiteSettings, invitation: Invitation | None) -> None:
    """A start that changes nothing checks nothing, so that a restarted site is back within seconds."""
    use_weights(settings)
    known = home.saved_settings()
    if invitation and known is None:
        # Before the slow check of the data, which in turn comes before the invitation is used up.
        verdict = standing(home, settings.joined, invitation.token)
        if fault := standing_fault(verdict, invited=True):
            raise InputError(fault)
    if settings != known:
        _check_data(settings)
    if invitation and (known is None or _is_out(home, settings)):
        enrol(home, settings.joined, invitation.token)
    if settings != known:
        home.save_settings(settings)
        _show_policy(home)


def use_weights(settings: SiteSettings) -> None:
    if settings.weights:
        os.environ[FOLDER_VARIABLE] = str(settings.weights)


def _is_out(home: Home, settings: SiteSettings) -> bool:
    """A service may pass its old invitation at every start, even while the coordinator is down."""
    try:
        return standing(home, settings.joined).standing != "member"
    except Unreachable:
        return False


def _show_policy(home: Home) -> None:
    from burnfed.client.policy import load_policy, policy_file

    load_policy(home)
    log.info("%s says what studies may do here.", policy_file(home))


def _check_data(settings: SiteSettings) -> None:
    from burnfed.client.snapshot import amount_of, scan

    if not settings.data:
        raise InputError("Name the site's photos with --data FOLDER.")
    if settings.weights and not settings.weights.is_dir():
        raise InputError(
            f"--weights {settings.weights} is not a folder. Give the one that holds the encoder."
        )
    log.info("%s.", amount_of(scan(settings)))
