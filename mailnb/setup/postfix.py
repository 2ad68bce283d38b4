"""Reads Postfix with postconf and postmap, and makes the edits that lead its mail to mailnb."""

import pwd
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from mailnb.setup.edits import Addition, Edit, File, Parameters, Run, main_cf, read
from mailnb.setup.host import BY_HAND, Host, SetupError, is_person
from mailnb.setup.shipped import shipped

# The service in filters/postfix/lmtp/master.cf.
SERVICE = "mailnb-lmtp"

# A filter is known by its name, or by the default port of rspamd's milter or of Amavis.
_FILTERS_AHEAD = {
    "rspamd": re.compile(r"rspamd|:11332\b"),
    "spamassassin": re.compile(r"spamass|\bspam[cd]\b|spampd|amavis|mimedefang|:10024\b"),
}
_FILTER_HOOK = re.compile(r"\w*(milters|content_filter|proxy_filter|milter_maps)\b")


class Postfix:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.folder = host.postfix_folder
        if not (self.folder / "main.cf").exists():
            raise SetupError(f"There is no {self.folder}/main.cf. For Exim or Sendmail, {BY_HAND}")
        self.values = main_cf(host, self.folder, "-x")
        self._services = host.run("postconf", "-c", self.folder, "-Mx").splitlines()
        self.table = self.folder / "mailnb-accounts"

    def require_running(self) -> None:
        if not self._host.succeeds("postfix", "-c", self.folder, "status"):
            raise SetupError("Postfix is not running. Start it, and run setup again.")

    def unexpanded(self, parameter: str) -> str:
        """The value with its $names, which a command gets from its environment."""
        return self._host.run("postconf", "-c", self.folder, "-h", parameter).strip()

    def command_of(self, service: str) -> str:
        """The program and arguments of a delivery service in master.cf, or "" if it has none."""
        lines = (line.split(None, 7) for line in self._services)
        return next((words[7] for words in lines if words[:2] == [service, "unix"]), "")

    @property
    def size_limit(self) -> int | None:
        """The most that Postfix accepts, on any port. None if it accepts mail of any size."""
        own = re.findall(r"\bmessage_size_limit ?= ?(\d+)", "\n".join(self._services))
        limits = [int(limit) for limit in (self.values["message_size_limit"], *own)]
        return max(limits) if all(limits) else None

    @property
    def origin(self) -> str:
        """The domain of the accounts' own addresses. Debian names a file that holds it."""
        name = self.values["myorigin"]
        if name.startswith("/"):
            name = (read(Path(name)) or b"").decode(errors="replace")
        return name.strip().lower()

    def mentions(self, port: int) -> bool:
        texts = (*self.values.values(), *self._services)
        return any(re.search(rf"(^|:){port}\b", text) for text in texts)

    def upstream(self) -> str | None:
        """The filter that sees mail before mailnb would."""
        hooks = [value for name, value in self.values.items() if _FILTER_HOOK.fullmatch(name)]
        for line in self._services:
            hooks += line.split(" -o ")[1:] if _FILTER_HOOK.search(line) else []
        hooks = [
            hook for hook in hooks if "=" not in hook or _FILTER_HOOK.match(hook) or "{" in hook
        ]
        # A content_filter names a service, whose command says what it is.
        named = {word for hook in hooks for word in re.split(r"[\s=:]+", hook)} - {"smtp", "lmtp"}
        text = " ".join([*hooks, *(s for s in self._services if s.split()[0] in named)])
        return next((name for name, signs in _FILTERS_AHEAD.items() if signs.search(text)), None)

    def look_up(self, parameter: str, keys: Sequence[str]) -> dict[str, str]:
        """What the tables in this parameter say of each key that they have."""
        if tables := re.findall(r"[^\s,{]+(?:\{.*?\})?", self.values[parameter]):
            asked = "".join(f"{key}\n" for key in keys).encode(errors="surrogateescape")
            with suppress(SetupError):  # postmap fails if it finds none
                said = self._host.run("postmap", "-c", self.folder, "-q", "-", *tables, stdin=asked)
                return dict(line.partition("\t")[::2] for line in said.splitlines())
        return {}

    def redirects(self, address: str) -> bool:
        """Whether an alias might take mail for this address elsewhere."""
        keys = {"virtual_alias_maps": address, "alias_maps": address.partition("@")[0]}
        return any(
            self.look_up(parameter, [key]).get(key, key) not in (key, address)
            for parameter, key in keys.items()
        )

    def edits(
        self, transports: Mapping[str, str], next_hop: str, flags: set[str], first_uid: int
    ) -> list[Edit]:
        """`flags` are for mailnb's own service. Dovecot serves no uid below `first_uid`."""
        reload = ("postfix", "-c", str(self.folder), "reload")
        edits: list[Edit] = [Run(undo=reload)]
        # Postfix would fold long lines, which breaks DKIM signatures.
        wanted = {**transports, "lmtp_line_length_limit": "0"}
        if flags:
            wanted[f"{SERVICE}_destination_recipient_limit"] = "1"
            if not self.command_of(SERVICE):
                edits.append(self._service(flags))
        if "mailbox_transport_maps" in transports:
            edits.append(self._accounts_table(f"{SERVICE}:{next_hop}", first_uid))
        leads = (next_hop.rpartition("]")[2], str(self.table))
        return [*edits, Parameters.of(self._host, wanted, leads), Run(do=reload)]

    def _service(self, flags: set[str]) -> Addition:
        if [int(n) for n in re.findall(r"\d+", self.values["mail_version"])[:2]] < [3, 5]:
            raise SetupError(
                "Before version 3.5, Postfix cannot add Delivered-To or X-Original-To to mail that "
                f"it delivers by LMTP. Use the content_filter hook-up or the milter. {BY_HAND}"
            )
        changes = {"flags=DO": f"flags={''.join(sorted(flags))}"}
        line = shipped("filters/postfix/lmtp/master.cf", changes).splitlines()[-1]
        return Addition.to(self.folder / "master.cf", f"{line}\n")

    def _accounts_table(self, transport: str, first_uid: int) -> File:
        names = {a.pw_name for a in pwd.getpwall() if a.pw_uid < first_uid or not is_person(a)}
        names.add(self._host.account)  # on the first run it does not exist yet
        pattern = "|".join(re.escape(name).replace("\\-", "-") for name in sorted(names))
        changes = {"(root)": f"({pattern})", "lmtp:inet:[127.0.0.1]:10024": transport}
        return File.planned(self.table, shipped("filters/postfix/lmtp/mailnb-accounts", changes))

    def send(self, address: str, message: bytes) -> None:
        command = (self.values["sendmail_path"], "-C", self.folder, "-i", "-f", "<>")
        self._host.run(*command, "--", address, stdin=message.replace(b"\r\n", b"\n"))
