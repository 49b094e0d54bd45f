"""From an invitation to a site that belongs to a federation."""

import json
import ssl
from pathlib import Path

from burnfed.client.deployment.dialling import ask
from burnfed.client.home import Home
from burnfed.shared.enrolment import (
    ENROL_PATH,
    MAX_ENROLMENT_BYTES,
    STANDING_PATH,
    Credentials,
    Invitation,
    Membership,
    Standing,
    Verdict,
    public_pem,
)
from burnfed.shared.errors import InputError

_ASK_AGAIN = "Ask the coordinator for a new invitation."
_INVITATION_FAULTS: dict[Standing, str] = {
    "used": "The invitation has been used by another machine or --home. If that was not you, tell the "
    f"coordinator to revoke the site. {_ASK_AGAIN}",
    "expired": f"The invitation has expired. {_ASK_AGAIN}",
    "revoked": f"The invitation has been revoked, or replaced by a later one. {_ASK_AGAIN}",
    "unknown": "The coordinator does not know this invitation. Use it as it was sent, or ask for another.",
    "key-taken": "This folder's key belongs to another site. Choose another --home.",
}
_KEY_FAULTS: dict[Standing, str] = {
    "revoked": f"The coordinator has revoked this site. {_ASK_AGAIN}",
    "unknown": f"The coordinator does not know this site's key. {_ASK_AGAIN}",
}


def read_invitation(file: Path) -> Invitation:
    try:
        with file.open("rb") as stream:
            invitation = Invitation.model_validate(json.loads(stream.read(MAX_ENROLMENT_BYTES)))
        ssl.create_default_context(cadata=invitation.authority or "none")
    except (ValueError, TypeError, RecursionError, ssl.SSLError) as error:
        raise InputError(
            f"{file} is not an invitation that this burnfed can read. "
            "Save the coordinator's file unchanged, and install the coordinator's version."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}. Give the invitation's path.") from error
    return invitation


def membership_of(invitation: Invitation) -> Membership:
    return Membership(site=invitation.site, address=invitation.address, authority=invitation.authority)


def enrol(home: Home, membership: Membership, token: str) -> None:
    """The key is on disk before it is sent, so an enrolment that is cut short can be repeated."""

    def apply() -> Verdict:
        credentials = Credentials(public_key=_public_key(home), token=token, site=membership.site)
        return ask(membership, ENROL_PATH, credentials)

    verdict = apply()
    if verdict.standing == "key-revoked":
        home.key_file.unlink()
        verdict = apply()
    if verdict.standing != "member":
        raise InputError(standing_fault(verdict, invited=True) or _ASK_AGAIN)


def standing(home: Home, membership: Membership, token: str | None = None) -> Verdict:
    """Asks only: it uses up no invitation, and makes no key."""
    key = _public_key(home) if home.key_file.exists() else None
    return ask(membership, STANDING_PATH, Credentials(public_key=key, token=token, site=membership.site))


def standing_fault(verdict: Verdict, invited: bool = False) -> str | None:
    return (_INVITATION_FAULTS if invited else _KEY_FAULTS).get(verdict.standing)


def _public_key(home: Home) -> str:
    return public_pem(home.private_key().public_key()).decode()
