"""A coordinator's folder: its address, its certificates, its sites and its studies."""

import ipaddress
import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from burnfed.server.deployment.certificates import Certificates
from burnfed.shared.enrolment import is_this_machine
from burnfed.shared.errors import InputError
from burnfed.shared.files import write_json
from burnfed.shared.records import Record
from burnfed.shared.running import read_versioned

FORMAT_VERSION = 1
DEFAULT_PORT = 8443

# Digits and dots alone are a mistyped IP address.
_HOST_NAME = re.compile(r"(?![0-9.]+$)[0-9a-z_-]{1,63}(\.[0-9a-z_-]{1,63})*")


class CoordinatorSettings(Record):
    format_version: int = FORMAT_VERSION
    hosts: tuple[str, ...] = Field(min_length=1)
    """All are in the certificate. Invitations give the first."""
    port: int = Field(DEFAULT_PORT, ge=1, le=65535)
    bind: str | None = None

    @property
    def address(self) -> str:
        host = self.hosts[0]
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    @property
    def listens_on(self) -> str:
        """A coordinator that is named only as this machine stays closed to others."""
        if self.bind:
            return self.bind
        if all(map(is_this_machine, self.hosts)):
            return "127.0.0.1" if self.hosts[0] == "localhost" else self.hosts[0]
        return "::" if any(":" in host for host in self.hosts) else "0.0.0.0"


@dataclass(frozen=True)
class Coordinator:
    folder: Path

    @property
    def settings_file(self) -> Path:
        return self.folder / "coordinator.json"

    @property
    def certificates(self) -> Certificates:
        return Certificates(self.folder / "certificates")

    def saved_settings(self) -> CoordinatorSettings | None:
        return read_versioned(CoordinatorSettings, self.settings_file, FORMAT_VERSION)

    def settings(self) -> CoordinatorSettings:
        if (settings := self.saved_settings()) is None:
            raise InputError(
                f"{self.folder} holds no coordinator. Check the folder, or make one with "
                f"`burnfed server start {self.folder} --host NAME`."
            )
        return settings

    def amended(self, hosts: list[str], port: int | None, bind: str | None) -> CoordinatorSettings:
        """The settings with these changes. Earlier names stay, since enrolled sites still dial them."""
        hosts = [_host(text) for text in hosts]
        if hosts and not self.saved_settings():
            self._require_unused()
            before = CoordinatorSettings(hosts=tuple(hosts))
        else:
            before = self.settings()
        return CoordinatorSettings(
            hosts=tuple(dict.fromkeys([*hosts, *before.hosts])),
            port=port or before.port,
            bind=bind or before.bind,
        )

    def save_settings(self, settings: CoordinatorSettings) -> None:
        write_json(self.settings_file, settings.model_dump(mode="json"))

    def _require_unused(self) -> None:
        """A first start that was cut short leaves only files of ours."""
        ours = {"running.lock", "certificates", "lost+found"}
        if self.folder.is_file() or any(
            entry.name not in ours and not entry.name.startswith(".") for entry in self.folder.glob("*")
        ):
            raise InputError(f"{self.folder} holds other files. Choose a new or empty folder.")


def _host(text: str) -> str:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        if _HOST_NAME.fullmatch(text.lower()):
            return text.lower()
        raise InputError(
            f"--host '{text}' is not a host name or an IP address. Give no https:// and no port."
        ) from None
    if address.is_unspecified:
        raise InputError(
            f"--host is the name that sites dial, and none can dial {text}. Give that to --bind."
        )
    return str(address)
