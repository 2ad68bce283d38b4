"""Works out how Postfix delivers now, and what has to be set for mailnb to take that place.

A way of delivering is accepted only if mailnb and Dovecot's LMTP can do all that it does.
"""

import os
import pwd
import re
import shlex
from pathlib import Path

from mailnb.setup.dovecot import Dovecot
from mailnb.setup.host import BY_HAND, Host, SetupError, is_person
from mailnb.setup.postfix import SERVICE, Postfix

NAMES_SHOWN = 20

_LDA = re.compile(r"\S*/(dovecot-lda|dovecot/deliver)(\s|$)")
_LOOPBACK = re.compile(r"(?:inet:)?\[?(?:127\.0\.0\.1|localhost|::1)\]?(?::(\d+))?")
# With mailbox_transport, local(8) does not consult these.
_BYPASSED = ("mailbox_command_maps", "fallback_transport", "fallback_transport_maps", "luser_relay")
# Options of dovecot-lda, as they are once "${EXTENSION}" has been shortened to "$extension".
_LDA_OPTION = re.compile(
    r"-[ek]|-[fa] \$sender|-m \$extension|-a \$original_recipient"
    r"|-[adr] \$(recipient|user|logname|mailbox|local)([@+-]\$\w+|@[\w.-]+)*"
)


class Route:
    def __init__(self, host: Host, postfix: Postfix, dovecot: Dovecot, port: int) -> None:
        self._host, self._postfix, self._dovecot = host, postfix, dovecot
        self._values = postfix.values
        self.next_hop = f"inet:[127.0.0.1]:{port}"
        # The parameters of main.cf that are to lead to mailnb.
        self.parameters: dict[str, str] = {}
        # The domains that take this route, as far as main.cf names them outright.
        self.domains: list[str] = []
        # Whether some mail does not go through mailnb yet.
        self.is_new = False
        # Whether Dovecot's LMTP takes over from dovecot-lda or from Postfix's own delivery.
        self.is_new_to_lmtp = False
        self.replaces_lda = False
        # The headers that Postfix adds today, as pipe(8) flags: D is Delivered-To, and O is
        # X-Original-To.
        self.flags: set[str] = set()
        # The settings with which Dovecot's LMTP does what dovecot-lda's options did.
        self.lmtp_settings: dict[str, str] = {}
        self._find()

    @property
    def is_for_accounts(self) -> bool:
        """Whether mailnb takes the place of local(8), for people with an account on the machine."""
        return "mailbox_transport_maps" in self.parameters

    def bypasses(self, logins: list[str]) -> list[str]:
        """A sentence for each way in which some people's mail will not pass mailnb."""
        found = []
        if routed := self.routed_elsewhere(logins):
            found.append(
                f"transport_maps takes the mail for {_some(routed)} past mailnb. To filter it, "
                f"change those entries to {self._transport('lmtp')}."
            )
        local = self._values["local_transport"].partition(":")[0] == "local"
        if local and self.parameters.keys() == {"virtual_transport"}:
            if names := [n for n in _names(self._values["mydestination"]) if "localhost" not in n]:
                found.append(
                    f"Postfix itself delivers the mail for {_some(names)} (mydestination), so "
                    "that will not pass mailnb."
                )
        elif local and (files := [str(file) for file in forward_files().values()]):
            found.append(
                f"Mail that is forwarded or piped by {_some(files)} will not pass mailnb. Only a "
                "copy that such a file keeps in its owner's mailbox will."
            )
        return found

    def routed_elsewhere(self, logins: list[str]) -> list[str]:
        """The addresses and domains that have a transport of their own, which is not mailnb."""
        addresses = [login for login in logins if "@" in login]
        addresses += [f"{n}@{domain}" for n in logins if "@" not in n for domain in self.domains]
        domains = {*self.domains, *(address.partition("@")[2] for address in addresses)}
        found = self._postfix.look_up("transport_maps", [*sorted(domains), *addresses])
        return [
            key
            for key, transport in found.items()
            if self.next_hop not in transport and transport.partition(":")[0] not in ("", "local")
        ]

    def _find(self) -> None:
        values = self._values
        if values["virtual_mailbox_domains"]:
            self._take_over("virtual_transport", "virtual_mailbox_domains")
        if not values["mydestination"]:
            pass
        elif values["local_transport"].partition(":")[0] != "local":
            if not (self.parameters and values["local_transport"].startswith("error")):
                self._take_over("local_transport", "mydestination")
        elif values["mailbox_transport"]:
            self._take_over("mailbox_transport", "mydestination")
        elif not self.parameters or str(self._postfix.table) in values["mailbox_transport_maps"]:
            self._take_over_local()
        if not self.parameters:
            raise SetupError(
                "This Postfix delivers to no mailbox: it has neither mydestination nor "
                f"virtual_mailbox_domains. For a relay, use the content_filter hook-up. {BY_HAND}"
            )
        delimiters = set(values["recipient_delimiter"])
        if self.is_new_to_lmtp and delimiters - set(self._dovecot.get("recipient_delimiter")):
            raise SetupError(
                f"Dovecot would refuse addresses with a detail. Give it Postfix's "
                f"recipient_delimiter = {values['recipient_delimiter']}, and run setup again."
            )
        if "D" in self.flags:  # Dovecot would add a second one
            self.lmtp_settings["lmtp_hdr_delivery_address"] = "none"

    def _transport(self, service: str) -> str:
        return f"{SERVICE if self.flags else service}:{self.next_hop}"

    def _take_over(self, parameter: str, domains: str) -> None:
        transport = self._values[parameter]
        service, _, next_hop = transport.partition(":")
        program, _, arguments = self._postfix.command_of(service).partition(" ")
        attributes, _, command = f" {arguments}".partition(" argv=")
        self.is_new |= next_hop != self.next_hop
        if program == "pipe" and _LDA.match(command):
            flags = re.search(r" flags=(\S*)", attributes)
            self.flags |= set("DO") & set(flags[1] if flags else "")
            self._take_over_lda(command)
            self.parameters[parameter] = self._transport("lmtp")
        elif program == "lmtp" and (next_hop == self.next_hop or self._is_dovecot(next_hop)):
            # The site's own service stays in use, and so do its options.
            self.parameters[parameter] = f"{service}:{self.next_hop}"
        else:
            raise SetupError(
                f"{parameter} = {transport} is not this machine's Dovecot, by LMTP or dovecot-lda, "
                f"so mailnb cannot simply take its place. Have Dovecot deliver first. {BY_HAND}"
            )
        self.domains += _names(self._values[domains])

    def _take_over_local(self) -> None:
        values, ours = self._values, f"regexp:{self._postfix.table}"
        self.parameters["mailbox_transport_maps"] = ours
        self.domains += _names(values["mydestination"])
        self.is_new_to_lmtp = True
        self.flags |= set("DO")  # local(8) adds both
        if values["mailbox_transport_maps"] == ours:
            return
        self.is_new = True
        for name in ("mailbox_transport_maps", *_BYPASSED):
            if values[name]:
                raise SetupError(
                    f"mailnb would take the place of {name} = {values[name]}. Use the "
                    f"content_filter hook-up or the milter. {BY_HAND}"
                )
        command = self._postfix.unexpanded("mailbox_command")
        # Debian sets procmail merely because it is installed.
        idle = re.match(r"(\S*/)?procmail( -a \S+)?$", command) and not self._procmail_recipes()
        if _LDA.match(command):
            self._take_over_lda(command)
        elif command and not idle:
            raise SetupError(
                f"mailnb would take the place of mailbox_command = {command}. To keep it, use the "
                f"pipe hook-up. {BY_HAND}"
            )

    def _take_over_lda(self, command: str) -> None:
        self.is_new_to_lmtp = self.replaces_lda = True
        plain = re.sub(r"\$[{(]?(\w+)[})]?", lambda name: f"${name[1].lower()}", command)
        arguments = re.sub("[\"']", "", plain).split()[1:]
        for option in filter(None, re.split(r" (?=-)", " ".join(arguments))):
            if not _LDA_OPTION.fullmatch(option):
                raise SetupError(
                    f"Dovecot's LMTP cannot do what dovecot-lda does with {shlex.quote(option)}. "
                    f"Do without that option, or use the content_filter hook-up. {BY_HAND}"
                )
            if option.startswith("-m"):
                self.lmtp_settings["lmtp_save_to_detail_mailbox"] = "yes"
            elif option == "-a $original_recipient":
                self.lmtp_settings["lda_original_recipient_header"] = "X-Original-To"
                self.flags.add("O")

    def _is_dovecot(self, next_hop: str) -> bool:
        if next_hop.startswith("unix:"):
            path = Path(self._values["queue_directory"], next_hop.removeprefix("unix:"))
            return self._dovecot.takes_lmtp_at(path)
        found = _LOOPBACK.fullmatch(next_hop)
        return bool(found and self._dovecot.takes_lmtp_at(int(found[1] or 24)))

    def _procmail_recipes(self) -> bool:
        own = (Path(account.pw_dir, ".procmailrc") for account in pwd.getpwall())
        return any(map(os.path.exists, (self._host.path("/etc/procmailrc"), *own)))


def forward_files() -> dict[str, Path]:
    """The .forward file of each person who has one."""
    files = {a.pw_name: Path(a.pw_dir, ".forward") for a in pwd.getpwall() if is_person(a)}
    return {name: file for name, file in files.items() if os.path.exists(file)}  # noqa: PTH110


def _names(domains: str) -> list[str]:
    return [name for name in re.split(r"[\s,]+", domains) if re.fullmatch(r"[\w.-]+", name)]


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN:,} more" if names[NAMES_SHOWN:] else ""
    return ", ".join(names[:NAMES_SHOWN]) + more
