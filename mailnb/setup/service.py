"""The edits that install mailnb's unit and start it, for the system or for one user."""

from collections.abc import Sequence
from pathlib import Path

from mailnb.setup.edits import Edit, File, Run, folders_for
from mailnb.setup.host import Host, SetupError

UNIT = "mailnb.service"


class Systemd:
    def __init__(self, host: Host, folder: Path, *, for_user: bool = False) -> None:
        self._host, self._path = host, folder / UNIT
        self._systemctl = ("systemctl", "--user") if for_user else ("systemctl",)
        if not host.succeeds(*self._systemctl, "show-environment"):
            raise SetupError(
                "No systemd answers for this account. Log in as it directly, not by su or sudo, or "
                "have something else run `mailnb sync --filter`: see docs/accounts.md."
                if for_user
                else "This machine does not run systemd, so something else must start `mailnb "
                "serve`. docs/install.md has the manual steps, and a container."
            )

    def edits(self, unit: str, settings: Sequence[Edit] = (), *, stale: bool = False) -> list[Edit]:
        """The service is restarted for the edits in `settings`, or if it is `stale`."""
        systemctl = self._systemctl
        enabled = self._host.succeeds(*systemctl, "is-enabled", UNIT)
        running = self._host.succeeds(*systemctl, "is-active", UNIT)
        restart, reread = (*systemctl, "restart", UNIT), (*systemctl, "daemon-reload")
        return [
            Run(undo=restart if running else ()),
            Run(undo=reread),
            *settings,
            *folders_for(self._path),
            File.planned(self._path, unit),
            Run(do=reread),
            *(
                []
                if enabled
                else [Run((*systemctl, "enable", UNIT), (*systemctl, "disable", UNIT))]
            ),
            Run(restart, () if running else (*systemctl, "stop", UNIT), alone=stale or not running),
        ]
