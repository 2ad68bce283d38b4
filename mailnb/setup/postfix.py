"""Reads Postfix with postconf: how mail reaches mailboxes now, and what would put mailnb there.

Only a way whose place mailnb and Dovecot's LMTP can take without loss is accepted.
"""

import os
import pwd
import re
from contextlib import suppress
from pathlib import Path

from mailnb.setup.dovecot import Dovecot
from mailnb.setup.edits import Edit, File, Parameters, Run, main_cf
from mailnb.setup.host import BY_HAND, Host, SetupError
from mailnb.setup.shipped import shipped

_USUAL_TRANSPORT = "lmtp:inet:[127.0.0.1]:10024"
_LDA = re.compile(r"\S*/(dovecot-lda|dovecot/deliver)(\s|$)")
_LOOPBACK = re.compile(r"(?:inet:)?\[?(?:127\.0\.0\.1|localhost|::1)\]?(?::(\d+))?")
# Besides their names, the ports on which rspamd's milter and Amavis listen by default.
_FILTERS_AHEAD = {
    "rspamd": re.compile(r"rspamd|:11332\b"),
    "spamassassin": re.compile(r"spamass|\bspam[cd]\b|spampd|amavis|mimedefang|:10024\b"),
}
_FILTER_HOOK = re.compile(r"\w*(milters|content_filter|proxy_filter|milter_maps)\b")
# With mailbox_transport, local(8) would no longer consult these.
_BYPASSED = ("mailbox_command_maps", "fallback_transport", "fallback_transport_maps", "luser_relay")


class Postfix:
    def __init__(self, host: Host, dovecot: Dovecot) -> None:
        self._host, self._dovecot = host, dovecot
        self.folder = host.postfix_folder
        if not (self.folder / "main.cf").exists():
            raise SetupError(f"There is no {self.folder}/main.cf. For Exim or Sendmail, {BY_HAND}")
        self.values = main_cf(host, self.folder, "-x")
        self._services = host.run("postconf", "-c", self.folder, "-Mx").splitlines()
        self._table = self.folder / "mailnb-accounts"
        if not host.succeeds("postfix", "-c", self.folder, "status"):
            raise SetupError("Postfix is not running. Start it, and run setup again.")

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

    def redirects(self, address: str) -> bool:
        """Whether an alias might take mail for this address elsewhere."""
        keys = {"virtual_alias_maps": address, "alias_maps": address.partition("@")[0]}
        for parameter, key in keys.items():
            if tables := re.findall(r"[^\s,{]+(?:\{.*?\})?", self.values[parameter]):
                with suppress(SetupError):  # not found
                    target = self._host.run("postmap", "-c", self.folder, "-q", key, *tables)
                    if target.strip() not in (key, address):
                        return True
        return False

    def route(self, port: int) -> "Route":
        """Both kinds of user, where a site has both and Dovecot already delivers to them."""
        route = Route(f"lmtp:inet:[127.0.0.1]:{port}")
        values = self.values
        if values["virtual_mailbox_domains"]:
            self._take_over(route, "virtual_transport", "virtual_mailbox_domains")
        if not values["mydestination"]:
            pass
        elif values["local_transport"].partition(":")[0] != "local":
            if not (route.parameters and values["local_transport"].startswith("error")):
                self._take_over(route, "local_transport", "mydestination")
        elif values["mailbox_transport"]:
            self._take_over(route, "mailbox_transport", "mydestination")
        elif not route.parameters or str(self._table) in values["mailbox_transport_maps"]:
            self._take_over_local(route)
        if not route.parameters:
            raise SetupError(
                "This Postfix delivers to no mailbox: it has neither mydestination nor "
                f"virtual_mailbox_domains. For a relay, use the content_filter hook-up. {BY_HAND}"
            )
        delimiters = set(values["recipient_delimiter"])
        if route.is_new_to_lmtp and delimiters - set(self._dovecot.get("recipient_delimiter")):
            raise SetupError(
                f"Dovecot would refuse addresses with a detail. Give it Postfix's "
                f"recipient_delimiter = {values['recipient_delimiter']}, and run setup again."
            )
        return route

    def _take_over(self, route: "Route", parameter: str, domains: str) -> None:
        transport = self.values[parameter]
        service, _, next_hop = transport.partition(":")
        line = next((s for s in self._services if s.split()[:2] == [service, "unix"]), "")
        program = line.split()[7] if line else ""
        if program == "pipe" and _LDA.match(line.partition(" argv=")[2]):
            route.is_new_to_lmtp = True
        elif transport != route.transport and not (
            program == "lmtp" and self._is_dovecot(next_hop)
        ):
            raise SetupError(
                f"{parameter} = {transport} is not this machine's Dovecot, by LMTP or dovecot-lda, "
                f"so mailnb cannot simply take its place. Have Dovecot deliver first. {BY_HAND}"
            )
        route.parameters[parameter] = route.transport
        route.domains += _plain_names(self.values[domains])

    def _take_over_local(self, route: "Route") -> None:
        values, ours = self.values, f"regexp:{self._table}"
        route.parameters["mailbox_transport_maps"] = ours
        route.domains += _plain_names(values["mydestination"])
        route.is_new_to_lmtp = True
        if values["mailbox_transport_maps"] == ours:
            return
        for name in ("mailbox_transport_maps", *_BYPASSED):
            if values[name]:
                raise SetupError(
                    f"mailnb would take the place of {name} = {values[name]}. Use the "
                    f"content_filter hook-up or the milter. {BY_HAND}"
                )
        command = values["mailbox_command"]
        # Debian sets procmail merely because it is installed.
        idle = re.match(r"(\S*/)?procmail( -a \S+)?$", command) and not self._procmail_recipes()
        if command and not idle and not _LDA.match(command):
            raise SetupError(
                f"mailnb would take the place of mailbox_command = {command}. To keep it, use the "
                f"pipe hook-up. {BY_HAND}"
            )

    def _is_dovecot(self, next_hop: str) -> bool:
        if next_hop.startswith("unix:"):
            path = Path(self.values["queue_directory"], next_hop.removeprefix("unix:"))
            return self._dovecot.takes_lmtp_at(path)
        found = _LOOPBACK.fullmatch(next_hop)
        return bool(found and self._dovecot.takes_lmtp_at(int(found[1] or 24)))

    def _procmail_recipes(self) -> bool:
        own = (Path(account.pw_dir, ".procmailrc") for account in pwd.getpwall())
        return any(map(os.path.exists, (self._host.path("/etc/procmailrc"), *own)))

    def edits(self, route: "Route") -> list[Edit]:
        lines = shipped("filters/postfix/lmtp/main.cf").splitlines()
        pairs = (line.split(" = ") for line in lines if line[:1].isalpha())
        wanted = {name: value for name, value in pairs if value != _USUAL_TRANSPORT}
        reload = ("postfix", "-c", str(self.folder), "reload")
        edits: list[Edit] = [Run(undo=reload)]
        if "mailbox_transport_maps" in route.parameters:
            lowest = int(self._dovecot.get("first_valid_uid"))
            names = {a.pw_name for a in pwd.getpwall() if a.pw_uid < lowest or not is_person(a)}
            names.add(self._host.account)  # which the first run has yet to add
            pattern = "|".join(re.escape(name).replace("\\-", "-") for name in sorted(names))
            changes = {"(root)": f"({pattern})", _USUAL_TRANSPORT: route.transport}
            edits.append(
                File.planned(self._table, shipped("filters/postfix/lmtp/mailnb-accounts", changes))
            )
        leads = (route.transport.removeprefix("lmtp:inet:[127.0.0.1]"), str(self._table))
        return [*edits, Parameters.of(self._host, route.parameters | wanted, leads), Run(do=reload)]

    def send(self, address: str, message: bytes) -> None:
        command = (self.values["sendmail_path"], "-C", self.folder, "-i", "-f", "<>")
        self._host.run(*command, "--", address, stdin=message.replace(b"\r\n", b"\n"))


class Route:
    """The parameters that are to lead to mailnb."""

    def __init__(self, transport: str) -> None:
        self.transport = transport
        self.parameters: dict[str, str] = {}
        # Of the domains that take this route, those that main.cf names outright.
        self.domains: list[str] = []
        # Whether Dovecot will see recipients' whole addresses for the first time.
        self.is_new_to_lmtp = False


def is_person(account: pwd.struct_passwd) -> bool:
    """In Debian's range for people, or else at home among them."""
    in_range = 1000 <= account.pw_uid <= 60000
    return in_range or (account.pw_uid >= 500 and account.pw_dir.startswith("/home/"))


def _plain_names(domains: str) -> list[str]:
    return [name for name in re.split(r"[\s,]+", domains) if re.fullmatch(r"[\w.-]+", name)]
