"""The plan for a machine with Postfix and Dovecot.

Postfix comes last, after a test message has gone round: wherever setup stops, mail flows.
"""

import pwd
import secrets
import socket
import stat
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from mailnb.delivery.stamp import why_no_flags
from mailnb.doctor import round_trip
from mailnb.doctor.delivery import connect
from mailnb.mail.headers import read_fields
from mailnb.mail.verdict_headers import read_stamp
from mailnb.mailboxes.roles import role_of
from mailnb.settings import Settings, load_settings
from mailnb.settings.endpoints import Address, parse_address
from mailnb.settings.logins import logins_in
from mailnb.settings.outside import file_text
from mailnb.setup.dovecot import Dovecot
from mailnb.setup.edits import Account, Addition, Edit, File, Link, folders_for, read
from mailnb.setup.host import BY_HAND, Host, SetupError, unit_word
from mailnb.setup.journal import Plan, Step
from mailnb.setup.postfix import Postfix, Route, is_person
from mailnb.setup.service import Systemd
from mailnb.setup.shipped import quoted, shipped
from mailnb.users import Users

LOOPBACK = "127.0.0.1"
RELOAD_SECONDS = 30
WORKER_SECONDS = 90
_UNSCORED = b"X-Spam: Unsure"
# Of the users, how many are looked at for one whose mail no alias takes elsewhere.
CANDIDATES = 20


def journal_file(host: Host) -> Path:
    """Not in the service's own folder: what it says is carried out by root."""
    return host.path("/var/lib/mailnb-setup/journal.json")


class MailServer:
    def __init__(self, host: Host) -> None:
        self._host = host
        _require_public_program(host)
        self._dovecot = Dovecot(host)
        self._postfix = Postfix(host, self._dovecot)
        self._systemd = Systemd(host, host.path("/etc/systemd/system"))
        self._settings_file = host.path("/etc/mailnb/mailnb.toml")
        self._password_file = host.path("/etc/mailnb/password")
        self._users_file = host.path("/etc/mailnb/users")
        self._earlier = load_settings(self._settings_file) if self._settings_file.exists() else None
        self._port = self._lmtp_port()
        self._imap_port = self._dovecot.own_imap_port or self._free_port(host.imap_port)

    def plan(self, test_address: str | None = None) -> Plan:
        host, dovecot, postfix = self._host, self._dovecot, self._postfix
        route, upstream, logins = postfix.route(self._port), postfix.upstream(), self._logins()
        bare = not any("@" in login for login in logins)
        if "mailbox_transport_maps" in route.parameters and not bare:
            raise SetupError(
                "Postfix delivers to the machine's accounts, but Dovecot's logins have domains. "
                f"Have Dovecot deliver first. {BY_HAND}"
            )
        address = test_address or self._test_address(logins, route)
        password = (read(self._password_file) or b"").decode().strip() or secrets.token_hex(24)
        findings = [
            f"Postfix {postfix.values['mail_version']} and Dovecot {dovecot.release}, with "
            f"{len(logins)} {'user' if len(logins) == 1 else 'users'} such as {logins[0]}."
        ]
        if upstream:
            findings.append(f"{upstream} sees mail first, and keeps its say.")
        if postfix.values["transport_maps"]:
            findings.append("Mail that transport_maps routes elsewhere will not pass mailnb.")
        if self._earlier:
            findings.append(f"The settings in {self._settings_file} are kept.")
            if dovecot.expunged and role_of([dovecot.expunged], self._earlier.sync).label:
                findings.append(
                    f"Add {quoted(dovecot.expunged)} to `ignore` under [sync] there: lazy_expunge "
                    "puts deleted mail in it, which would be learned as wanted."
                )
        steps = [
            Step("Give mailnb an account and a password", self._account(password)),
            Step(
                "Have Dovecot file flagged mail and let mailnb in (mail programs will reconnect)",
                dovecot.edits(
                    password, self._imap_port, drop_domains=bare and route.is_new_to_lmtp
                ),
                self._await_dovecot,
            ),
            Step("Start mailnb", self._service(upstream)),
            Step(
                f"Send {address} a test spam through mailnb, find it in Junk, and delete it",
                check=partial(self._prove, address, None),
            ),
            Step("Have Postfix deliver through mailnb", postfix.edits(route)),
            Step(
                f"Send {address} a test message through Postfix, find it, and delete it",
                check=partial(self._prove, address, partial(postfix.send, address)),
            ),
        ]
        afterwards = (
            "Mail now passes through mailnb, which is learning from everyone's folders.\n"
            f"To check on it: runuser -u {host.account} -- mailnb doctor\n"
            "To take it out again: mailnb setup --undo"
        )
        if bare:  # `train --user` with an address would start a second model, which no move teaches
            afterwards += f"\nLogins here have no domain, so give commands --user {logins[0]}."
        return Plan(findings, steps, afterwards)

    def _lmtp_port(self) -> int:
        if not self._earlier:
            return self._free_port(self._host.lmtp_port)
        listener = self._earlier.serve.lmtp and parse_address(self._earlier.serve.lmtp)
        if not listener or listener.host != LOOPBACK or not self._earlier.sync.server:
            raise SetupError(
                f"{self._settings_file} is for another hook-up: it lacks [sync.server], or an lmtp "
                f"listener on {LOOPBACK}. Move it away to start afresh. {BY_HAND}"
            )
        return listener.port

    def _free_port(self, first: int) -> int:
        """Amavis, for one, has mailnb's usual port."""
        for port in count(first):
            with suppress(OSError), socket.create_server((LOOPBACK, port)):
                if not self._postfix.mentions(port):
                    break
        return port

    def _logins(self) -> list[str]:
        if read(self._users_file):
            logins = logins_in(file_text(self._users_file).splitlines())
        else:
            daemons = {account.pw_name for account in pwd.getpwall() if not is_person(account)}
            logins = [login for login in self._dovecot.logins() if login not in daemons]
        if not logins:
            raise SetupError(
                "`doveadm user '*'` lists nobody. Give Dovecot's user database a way to be listed "
                f"(for SQL, an iterate_query), or write the logins in {self._users_file}, one a "
                "line. Then run setup again."
            )
        return logins

    def _test_address(self, logins: list[str], route: Route) -> str:
        forwarding = {a.pw_name for a in pwd.getpwall() if Path(a.pw_dir, ".forward").is_file()}
        # Where there are both kinds, the bare ones are the machine's accounts, and not in use.
        for login in [login for login in logins if "@" in login][:CANDIDATES] or logins[
            :CANDIDATES
        ]:
            if login not in forwarding and ("@" in login or route.domains):
                address = login if "@" in login else f"{login}@{route.domains[0]}"
                if not self._postfix.redirects(address):
                    return address
        raise SetupError("Name a mailbox for the two test messages: --user alice@example.org")

    def _account(self, password: str) -> list[Edit]:
        host = self._host
        edits: list[Edit] = [
            Account(host.account, str(host.path("/var/lib/mailnb"))),
            *folders_for(self._password_file),
        ]
        if not (read(self._password_file) or b"").strip():
            edits.append(File.planned(self._password_file, f"{password}\n", 0o640, host.account))
        link = host.path("/usr/local/bin/mailnb")
        if host.program.name == "mailnb" and link.parent.is_dir():
            edits.append(Link(str(link), str(host.program)))
        return edits

    def _service(self, upstream: str | None) -> list[Edit]:
        host = self._host
        line = f'upstream = "{upstream}"\n' if upstream else ""
        settings: list[Edit] = []
        if not self._earlier:
            settings.append(File.planned(self._settings_file, self._settings(line)))
        elif upstream and not self._earlier.upstream:
            settings.append(Addition.to(self._settings_file, line, on_top=True))
        changes = {
            "User=mailnb": f"User={host.account}",
            "=/usr/local/bin/mailnb": f"={host.command_line()}",
            "--config /etc/mailnb/mailnb.toml": f"--config {unit_word(self._settings_file)}",
        }
        return self._systemd.edits(shipped("contrib/systemd/mailnb.service", changes), settings)

    def _settings(self, top: str) -> str:
        dovecot = self._dovecot
        if (delimiter := dovecot.get("recipient_delimiter")) != Settings().recipient_delimiter:
            top += f"recipient_delimiter = {quoted(delimiter)}\n"
        changes = {
            '"/var/lib/mailnb/mailnb.db"': quoted(self._host.path("/var/lib/mailnb/mailnb.db")),
            '"/etc/mailnb/password"': quoted(self._password_file),
            "\n[serve]": f"{top}\n[serve]",
            "/run/dovecot": dovecot.sockets,
            ":10024": f":{self._port}",
            ":10143": f":{self._imap_port}",
        }
        text = shipped("filters/postfix/lmtp/mailnb.toml", changes)
        if read(self._users_file):
            text = f"{text.partition('users_command')[0]}users_file = {quoted(self._users_file)}\n"
        if dovecot.expunged:
            text += f"\n[sync]\nignore = [{quoted(dovecot.expunged)}]  # Dovecot's lazy_expunge\n"
        return text

    def _await_dovecot(self) -> None:
        deadline = time.monotonic() + RELOAD_SECONDS
        while True:
            with suppress(OSError), connect(Address(LOOPBACK, self._imap_port), 5) as imap:
                if imap.recv(1):
                    return
            if time.monotonic() > deadline:
                raise SetupError(f"Dovecot does not answer on port {self._imap_port}. See its log.")
            time.sleep(0.05)

    def _prove(self, address: str, send: Callable[[bytes], None] | None) -> None:
        """Through Postfix goes a harmless message, since a filter ahead would refuse the spam."""
        settings = load_settings(self._settings_file)
        flags = not why_no_flags(Users(settings).policy(address).mode, shadow=settings.shadow)
        deadline = time.monotonic() + WORKER_SECONDS
        arrival = self._round_trip(settings, address, send)
        # On a slow machine, mail passes unscored until the first worker has started.
        while (
            _UNSCORED in arrival.header and not _is_scored(arrival) and time.monotonic() < deadline
        ):
            time.sleep(1)
            arrival = self._round_trip(settings, address, send)
        if flags and not send:
            round_trip.require_junked(arrival)
        elif flags and not read_stamp(read_fields(arrival.header)):
            raise SetupError(
                "It arrived without mailnb's verdict. Look for a transport_maps entry, or an "
                f"option in master.cf, that delivers past mailnb. {BY_HAND}"
            )

    def _round_trip(
        self, settings: Settings, address: str, send: Callable[[bytes], None] | None
    ) -> round_trip.Arrival:
        try:
            arrival = round_trip.deliver(settings, address, send, spam=not send)
        except round_trip.NotArrived as error:
            raise SetupError(f"{error} To test with another mailbox, give --user.") from error
        where = ("mailbox", arrival.folder.name, "header", "Message-ID", arrival.message_id)
        self._host.succeeds(*self._dovecot.doveadm("expunge", "-u", arrival.login, *where))
        return arrival


def _is_scored(arrival: round_trip.Arrival) -> bool:
    return b"by=mailnb" in arrival.header


def _require_public_program(host: Host) -> None:
    folders = (*Path(__file__).parents, *Path(sys.executable).resolve().parents)
    closed = next((each for each in folders if not each.stat().st_mode & stat.S_IXOTH), None)
    if closed and host.account != "root":
        raise SetupError(
            f"The service could not run this mailnb, since {closed} is closed to other accounts. "
            "Install it in /opt/mailnb with the system's Python, as the README does."
        )
