"""The plan for a machine with Postfix and Dovecot.

Postfix comes last, after a test message has gone round: wherever setup stops, mail flows.
"""

import pwd
import secrets
import socket
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from mailnb.doctor.delivery import connect
from mailnb.errors import MailnbError
from mailnb.mailboxes.roles import role_of
from mailnb.settings import load_settings
from mailnb.settings.endpoints import Address, parse_address
from mailnb.settings.logins import logins_in
from mailnb.settings.outside import file_text
from mailnb.settings.sync import parse_imap_url
from mailnb.setup.dovecot import Dovecot
from mailnb.setup.edits import Account, Edit, File, Link, Parameters, folders_for, read
from mailnb.setup.host import BY_HAND, Host, SetupError, is_person, unit_word
from mailnb.setup.journal import Plan, Step
from mailnb.setup.postfix import Postfix
from mailnb.setup.probes import Probes
from mailnb.setup.route import Route, forward_files
from mailnb.setup.service import Systemd
from mailnb.setup.settings_file import LARGEST_MESSAGE, SettingsFile, path_of
from mailnb.setup.shipped import quoted, shipped

LOOPBACK = "127.0.0.1"
RELOAD_SECONDS = 30
# The test messages go to the first of this many users whose mail is not sent elsewhere.
CANDIDATES = 20


def journal_file(host: Host) -> Path:
    """Root carries out what this file says, so it is not in a folder that the service can write."""
    return host.path("/var/lib/mailnb-setup/journal.json")


def left_in_place(host: Host) -> str | None:
    """After an undo, what still filters mail because it was there before setup ran."""
    with suppress(MailnbError):  # there are no settings
        if listener := load_settings(path_of(host)).serve.lmtp:
            postfix, port = Postfix(host), parse_address(listener).port
            if postfix.mentions(port) or f":{port}".encode() in (read(postfix.table) or b""):
                return (
                    "Setup's changes are taken back, but mailnb had been installed by hand before, "
                    "and Postfix still delivers through it. To take it out, follow "
                    '"Bypass mailnb in an emergency" in docs/hookups.md.'
                )
    return None


class MailServer:
    def __init__(self, host: Host) -> None:
        self._host = host
        _require_public_program(host)
        self._dovecot = Dovecot(host)
        self._postfix = Postfix(host)
        self._postfix.require_running()
        self._systemd = Systemd(host, host.path("/etc/systemd/system"))
        self._settings = SettingsFile(host, self._postfix, self._dovecot)
        self._port = self._lmtp_port()
        self._imap_port = self._dovecot.own_imap_port or self._new_imap_port()
        self._route = Route(host, self._postfix, self._dovecot, self._port)
        self._logins = self._find_logins()
        self._bare_logins = not any("@" in login for login in self._logins)

    def plan(self, test_address: str | None = None, done: Sequence[Edit] = ()) -> Plan:
        """`done` holds the edits of earlier runs."""
        if self._route.is_for_accounts and not self._bare_logins:
            raise SetupError(
                "Postfix delivers to the machine's accounts, but Dovecot's logins have domains. "
                f"Have Dovecot deliver first. {BY_HAND}"
            )
        steps = list(self._steps(test_address or self._test_address()))
        afterwards = (
            "Mail now passes through mailnb, which is learning from everyone's folders.\n"
            f"To check on it: runuser -u {self._host.account} -- mailnb doctor\n"
            "To take it out again: mailnb setup --undo"
        )
        # `train --user` with an address would start a second model, which no move teaches.
        if self._bare_logins:
            example = self._logins[0]
            afterwards += f"\nLogins here have no domain, so give commands --user {example}."
        return Plan(list(self._findings(done)), steps, afterwards, self._systemd.obstacle)

    def _steps(self, address: str) -> Iterator[Step]:
        route, settings = self._route, self._settings
        password = (read(settings.password_file) or b"").decode().strip() or secrets.token_hex(24)
        settings_edit = settings.edit(self._port, self._imap_port)
        letting_in, filing = self._dovecot.edits(
            password,
            self._imap_port,
            drop_domains=self._bare_logins and route.is_new_to_lmtp,
            replaces_lda=route.replaces_lda,
            lmtp_settings=route.lmtp_settings,
        )
        probes = Probes(self._host, self._postfix, self._dovecot, settings.path, address)
        yield Step("Give mailnb an account and a password", self._account(password))
        yield Step(
            "Have Dovecot let mailnb in (mail programs will reconnect)",
            letting_in,
            self._await_dovecot,
        )
        if route.is_new:
            yield Step(
                f"Send {address} a test message, note how it arrives today, and delete it",
                check=partial(probes.before, partial(settings.as_planned, settings_edit)),
            )
        yield Step("Have Dovecot file flagged mail in Junk", filing, self._await_dovecot)
        yield Step("Start mailnb", self._service(settings_edit))
        yield Step(
            f"Send {address} a test spam through mailnb, find it in Junk, and delete it",
            check=probes.spam,
        )
        first_uid = int(self._dovecot.get("first_valid_uid"))
        yield Step(
            "Have Postfix deliver through mailnb",
            self._postfix.edits(route.parameters, route.next_hop, route.flags, first_uid),
        )
        yield Step(
            f"Send {address} a test message through Postfix, check how it arrives, and delete it",
            check=probes.after,
        )

    def _findings(self, done: Sequence[Edit]) -> Iterator[str]:
        postfix, dovecot, logins = self._postfix, self._dovecot, self._logins
        yield (
            f"Postfix {postfix.values['mail_version']} and Dovecot {dovecot.release}, with "
            f"{len(logins)} {'user' if len(logins) == 1 else 'users'} such as {logins[0]}."
        )
        if upstream := postfix.upstream():
            yield f"{upstream} sees mail first. What it flags will still be flagged."
        yield from self._route.bypasses(logins)
        if self._route.is_for_accounts and self._route.is_new and postfix.values["alias_maps"]:
            # local(8) has expanded the alias by the time that it hands the message on.
            yield (
                "For a name in alias_maps, Delivered-To will name the mailbox and no longer the "
                "alias. Have any filter that sorts by alias look at X-Original-To, which stays."
            )
        if not postfix.size_limit:
            yield (
                f"Postfix has no size limit. A message of over {LARGEST_MESSAGE >> 30} GiB will "
                "wait in its queue until you raise mailnb's max_message_bytes."
            )
        # A journal that has this parameter was written by the setup of release 0.2.
        if any(isinstance(edit, Parameters) and "smtputf8_enable" in edit.new for edit in done):
            yield (
                "An earlier release's setup turned SMTPUTF8 off, and may have lost options of "
                "dovecot-lda. To get them back, run `mailnb setup --undo`, and then setup again."
            )
        if earlier := self._settings.earlier:
            yield f"The settings in {self._settings.path} are kept."
            if dovecot.expunged and role_of([dovecot.expunged], earlier.sync).label:
                yield (
                    f"Add {quoted(dovecot.expunged)} to `ignore` under [sync] there: lazy_expunge "
                    "puts deleted mail in it, which would be learned as wanted."
                )

    def _lmtp_port(self) -> int:
        if not (earlier := self._settings.earlier):
            return self._free_port(self._host.lmtp_port)
        listener = earlier.serve.lmtp and parse_address(earlier.serve.lmtp)
        if not listener or listener.host != LOOPBACK or not earlier.sync.server:
            raise SetupError(
                f"{self._settings.path} is for another hook-up: it lacks [sync.server], or an lmtp "
                f"listener on {LOOPBACK}. Move it away to start afresh. {BY_HAND}"
            )
        return listener.port

    def _new_imap_port(self) -> int:
        """Settings that outlived an undo name the port that the listener had before."""
        server = self._settings.earlier and self._settings.earlier.sync.server
        port = parse_imap_url(server.imap).port if server and server.imap else 0
        if port > 1024 and self._free_port(port) == port:
            return port
        return self._free_port(self._host.imap_port)

    def _free_port(self, first: int) -> int:
        """The usual port may be taken: Amavis, for example, listens on 10024 too."""
        for port in count(first):
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                if not self._postfix.mentions(port):
                    break
        return port

    def _find_logins(self) -> list[str]:
        if read(self._settings.users_file):
            logins = logins_in(file_text(self._settings.users_file).splitlines())
        else:
            daemons = {account.pw_name for account in pwd.getpwall() if not is_person(account)}
            logins = [login for login in self._dovecot.logins() if login not in daemons]
        if not logins:
            raise SetupError(
                "`doveadm user '*'` lists nobody. Give Dovecot's user database a way to be listed "
                "(for SQL, an iterate_query), or write the logins in "
                f"{self._settings.users_file}, one a line. Then run setup again."
            )
        return logins

    def _test_address(self) -> str:
        route, forwarding, origin = self._route, forward_files(), self._postfix.origin
        # A test to another domain would give a bare login two addresses in the record, and mailnb
        # could then not tell that either is theirs.
        domains = sorted(route.domains, key=lambda domain: domain.lower() != origin)
        # Where there are both kinds, the bare logins are the machine's accounts, and not in use.
        addresses = [login for login in self._logins if "@" in login] or [
            f"{login}@{domain}"
            for domain in domains[:1]
            for login in self._logins
            if login not in forwarding
        ]
        elsewhere = set(route.routed_elsewhere(addresses))
        addresses.sort(key=lambda each: bool({each, each.partition("@")[2]} & elsewhere))
        for address in addresses[:CANDIDATES]:
            if not self._postfix.redirects(address):
                return address
        raise SetupError("Name a mailbox for the test messages: --user alice@example.org")

    def _account(self, password: str) -> list[Edit]:
        host = self._host
        edits: list[Edit] = [
            Account(host.account, str(host.path("/var/lib/mailnb"))),
            *folders_for(self._settings.password_file),
        ]
        if not (read(self._settings.password_file) or b"").strip():
            edits.append(
                File.planned(self._settings.password_file, f"{password}\n", 0o640, host.account)
            )
        link = host.path("/usr/local/bin/mailnb")
        if host.program.name == "mailnb" and link.parent.is_dir():
            edits.append(Link(str(link), str(host.program)))
        return edits

    def _service(self, settings: File) -> list[Edit]:
        host = self._host
        changes = {
            "User=mailnb": f"User={host.account}",
            "=/usr/local/bin/mailnb": f"={host.command_line()}",
            "--config /etc/mailnb/mailnb.toml": f"--config {unit_word(settings.path)}",
        }
        return self._systemd.edits(shipped("contrib/systemd/mailnb.service", changes), [settings])

    def _await_dovecot(self) -> None:
        deadline = time.monotonic() + RELOAD_SECONDS
        while True:
            with suppress(OSError), connect(Address(LOOPBACK, self._imap_port), 5) as imap:
                if imap.recv(1):
                    return
            if time.monotonic() > deadline:
                raise SetupError(f"Dovecot does not answer on port {self._imap_port}. See its log.")
            time.sleep(0.05)


def _require_public_program(host: Host) -> None:
    folders = (*Path(__file__).parents, *Path(sys.executable).resolve().parents)
    closed = next((each for each in folders if not each.stat().st_mode & stat.S_IXOTH), None)
    if closed and host.account != "root":
        raise SetupError(
            f"The service could not run this mailnb, since {closed} is closed to other accounts. "
            "Install it in /opt/mailnb with the system's Python, as the README does."
        )
