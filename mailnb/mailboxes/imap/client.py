"""One logged-in IMAP connection: imapclient, with the few commands that it gets wrong redone.

Every failure of the server or the network becomes a MailboxError that names its remedy. No secret
reaches a message or a log. A fault in mailnb itself is left as it is, and not blamed on the server.
"""

import binascii
import imaplib
import ipaddress
import re
import selectors
import ssl
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from imapclient import IMAPClient
from imapclient.exceptions import LoginError as Refused
from imapclient.response_parser import parse_response

from mailnb.mailboxes.imap.connection import Connection, TlsConnection, backoff, is_busy
from mailnb.mailboxes.mailbox import BusyError, LoginError, MailboxError, Stop
from mailnb.printable import printable
from mailnb.settings.sync import ImapAddress

_NEWS = ("EXISTS", "EXPUNGE", "FETCH")
# RFC 3501 §7.2.2: attributes, a delimiter, and a name that is quoted or bare.
_LISTED = re.compile(rb'\(([^)]*)\) +(?:(?i:NIL)|"\\?(.)") +(?:"((?:\\.|[^"\\])*)"|(\S+))')
_ESCAPED = re.compile(rb"\\(.)")
_ENDS_A_COMMAND = re.compile(rb"[\0\r\n]")
_STATUS_ITEM = re.compile(rb"([A-Z-]+) \(?([^ ()]+)")
_STATUS_ITEMS = re.compile(rb"\(((?:[^()]|\([^()]*\))*)\)\s*$")


class TruncatedError(imaplib.IMAP4.error):
    """RFC 9738 §3.1: the server answered for some of the messages only."""


@contextmanager
def parsing() -> Iterator[None]:
    """For code that only parses a reply, so that whatever fails in it is the reply's fault."""
    try:
        yield
    except (ValueError, LookupError, TypeError) as error:
        raise imaplib.IMAP4.error(f"a garbled reply: {error}") from error


@dataclass(frozen=True, repr=False)
class Credentials:
    login: str
    # The password, or with `oauth` an access token. True asks for a fresh token.
    secret: Callable[[bool], str]
    oauth: bool = False
    master: str | None = None
    # With None, the master names the user as RFC 4616 has it, if the server allows.
    master_separator: str | None = None


class Client(IMAPClient):  # type: ignore[misc]
    def __init__(self, address: ImapAddress, ca_file: Path | None, timeout: float) -> None:
        context = _tls_context(ca_file) if address.tls else None
        super().__init__(
            address.host, address.port, ssl=address.tls, ssl_context=context, timeout=timeout
        )
        self.normalise_times = False
        self.folder_encode = False
        self.keeps_modseq = False
        # How many messages one command may cover, if the server has a limit (RFC 9738).
        self.message_limit = 0
        self._imap.debug = 0  # at imapclient's level, the reply to AUTHENTICATE is logged

    def _create_IMAP4(self) -> imaplib.IMAP4:
        timeout = self._timeout.connect
        if self.ssl:
            return TlsConnection(
                self.host, self.port, ssl_context=self.ssl_context, timeout=timeout
            )
        return Connection(self.host, self.port, timeout)

    def _normalise_folder(self, folder_name: bytes) -> bytes:
        """imapclient's takes only ASCII, though servers list other names too."""
        if _ENDS_A_COMMAND.search(folder_name):
            raise self._imap.error("its name holds a line break or NUL")
        return b'"%s"' % folder_name.replace(b"\\", b"\\\\").replace(b'"', b'\\"')

    def _process_select_response(self, resp: Any) -> Any:
        with parsing():
            answer = super()._process_select_response(resp)
        if b"EXISTS" not in answer:
            raise self._imap.error("it did not say how many messages the folder has")
        return answer

    def foreign_prefixes(self) -> tuple[bytes, ...]:
        """The prefixes of the shared namespaces and of other users'."""
        return tuple(prefix for kind in self._prefixes()[1:] for prefix in kind if prefix)

    def own_prefix(self) -> bytes:
        """What the name of a new folder begins with, such as `INBOX.`."""
        return next((prefix for kind in self._prefixes()[:1] for prefix in kind), b"")

    def _prefixes(self) -> list[list[bytes]]:
        """Three lists, for the personal, other users' and shared namespaces (RFC 2342)."""
        if not self.has_capability("NAMESPACE"):
            return []
        answer = self._command_and_check("namespace")
        with parsing():
            return [[prefix for prefix, *_ in kind or ()] for kind in parse_response(answer)]

    def folders(self, command: str = "LIST") -> Iterator[tuple[set[str], bytes | None, bytes]]:
        """Attributes, delimiter and name. One name such as `[old` stops imapclient's parser."""
        self._checkok(command, *self._imap._simple_command(command, '""', '"*"'))
        for answer in self._imap.untagged_responses.pop(command, []):
            line, literal = answer if isinstance(answer, tuple) else (answer, None)
            if found := _LISTED.match(line):
                name = literal or found[4] or _ESCAPED.sub(rb"\1", found[3])
                yield set(found[1].decode("latin-1").lower().split()), found[2], name

    def status(self, folder: bytes, items: Sequence[bytes]) -> dict[bytes, bytes]:
        asked = f"({b' '.join(items).decode()})"  # newer Pythons take only text here
        answers = self._command_and_check("status", self._normalise_folder(folder), asked)
        if not (found := _STATUS_ITEMS.search(answers[-1] or b"")):
            raise self._imap.error("STATUS was not answered")
        return dict(_STATUS_ITEM.findall(found[1].upper()))

    def fetch_unparsed(self, messages: str, items: str, *, by_uid: bool = True) -> list[Any]:
        """imapclient's own `fetch` takes no range, and parses ten times slower than we need."""
        self._imap.untagged_responses.pop("FETCH", None)
        command = ("UID", "FETCH") if by_uid else ("FETCH",)
        status, text = self._imap._simple_command(*command, messages, items)
        if self._cut_short():
            raise TruncatedError(f"it gives only {self.message_limit} messages at a time")
        self._checkok("fetch", status, text)
        return list(self._imap.untagged_responses.pop("FETCH", []))

    def expunged(self) -> int:
        """How many messages the server has said are gone since the folder was selected."""
        return len(self._imap.untagged_responses.get("EXPUNGE", ()))

    def search_header(self, name: str, value: bytes) -> list[int]:
        """On a server with a message limit, as far back as it takes to find one."""
        within: tuple[str, ...] = ()
        while True:
            self._imap.literal = value  # so that no byte of it is read as part of the command
            found = self._command_and_check("search", *within, "HEADER", name, uid=True)[0]
            with parsing():
                uids = [int(uid) for uid in (found or b"").partition(b"(")[0].split()]
            older = ("UID", f"1:{lowest[0] - 1}") if (lowest := self._cut_short()[1:]) else None
            if uids or not older or lowest[0] <= 1 or older == within:
                return uids
            within = older

    def _cut_short(self) -> list[int]:
        """The message limit and perhaps the lowest UID reached, if the last command met a limit."""
        code = self._imap.untagged_responses.pop("MESSAGELIMIT", [b""])[-1]
        with parsing():
            numbers = [int(number) for number in (code or b"").split()]
        if numbers:
            self.message_limit = numbers[0]
        return numbers

    def has_news(self) -> bool:
        """Whether the server told of a change to the selected folder since this was last asked."""
        told = any(name in self._imap.untagged_responses for name in _NEWS)
        self._imap.untagged_responses.clear()
        return told

    def idle_for(self, seconds: float, stop: Stop) -> None:
        """Wait until the server speaks. Unlike `idle_check`, this raises if it has gone."""
        if not self.has_capability("IDLE"):
            stop.wait(seconds)
            self._imap.noop()
            return
        tag = self._imap._command("IDLE")
        while self._imap._get_response() is not None:
            if self._imap.tagged_commands[tag]:
                raise self._imap.error("IDLE was refused")
        deadline = time.monotonic() + seconds
        with selectors.DefaultSelector() as selector:
            selector.register(self.socket(), selectors.EVENT_READ)
            while (left := deadline - time.monotonic()) > 0 and not stop.is_set():
                if selector.select(min(left, 0.25)):
                    break
        self._imap.send(b"DONE\r\n")
        self._imap._command_complete("IDLE", tag)

    def hang_up(self) -> None:
        """LOGOUT without waiting for the answer. Never CLOSE, which expunges."""
        with suppress(OSError, imaplib.IMAP4.error):
            self.socket().settimeout(1)
            self._imap._command("LOGOUT")
        with suppress(OSError):
            self.shutdown()


def log_in(
    address: ImapAddress, credentials: Credentials, ca_file: Path | None, timeout: float
) -> Client:
    secret = credentials.secret(False)
    with explained(address, timeout):
        client = Client(address, ca_file, timeout)
    try:
        with explained(address, timeout):
            if not address.tls and not is_loopback(address.host):
                if not client.has_capability("STARTTLS"):
                    raise LoginError(
                        f"{address.host} offers no STARTTLS, so the password was not sent. "
                        "Use imaps://."
                    )
                client.starttls(_tls_context(ca_file))
            elif not address.tls and ca_file and client.has_capability("STARTTLS"):
                client.starttls(_tls_context(ca_file))
            try:
                _authenticate(client, address, credentials, secret)
            except LoginError:
                if not credentials.oauth:
                    raise
                _authenticate(client, address, credentials, credentials.secret(True))
            limits = (name.partition(b"MESSAGELIMIT=")[2] for name in client.capabilities())
            client.message_limit = next((int(limit) for limit in limits if limit.isdigit()), 0)
    except BaseException:
        client.hang_up()
        raise
    return client


def _authenticate(
    client: Client, address: ImapAddress, credentials: Credentials, secret: str
) -> None:
    login, master = credentials.login, credentials.master
    # Stalwart ignores RFC 4616's authorisation id, and would open the master's own mailbox.
    separator = credentials.master_separator or ("%" if b"Stalwart" in client.welcome else None)
    try:
        if credentials.oauth:
            # A refusal comes as a challenge, which must be answered with an empty line.
            answers = iter([f"user={login}\1auth=Bearer {secret}\1\1"])
            client.sasl_login("XOAUTH2", lambda _: next(answers, ""))
        elif not client.has_capability("AUTH=PLAIN"):
            name = f"{login}{separator or '*'}{master}" if master else login
            client.login(client._imap._quote(name), secret)
        elif master and separator:
            client.plain_login(f"{login}{separator}{master}", secret)
        else:  # RFC 4616: any characters, and a master user
            client.plain_login(master or login, secret, login if master else None)
    except UnicodeError:
        raise LoginError(f"{address.host} takes only ASCII logins and passwords.") from None
    except Refused as error:
        if isinstance(error.__context__, imaplib.IMAP4.abort):
            raise error.__context__ from None
        said = printable(str(error).replace(secret, "…"))
        if is_busy(said) or "[UNAVAILABLE]" in said or "[INUSE]" in said:  # RFC 5530 §3
            raise _busy(address, said) from None
        if credentials.oauth:
            remedy = f"Run: mailnb login {login}"
        elif master:
            remedy = f"Check the password of the master user {master}, and that {login} exists."
        else:
            remedy = "Check the login and the password."
        raise LoginError(f"{address.host} refused the login {login} ({said}). {remedy}") from None


@contextmanager
def explained(address: ImapAddress, timeout: float) -> Iterator[None]:
    server = f"{address.host}:{address.port}"
    try:
        yield
    except ssl.SSLCertVerificationError as error:
        raise MailboxError(
            f"The certificate of {server} cannot be trusted ({error.verify_message}). Use the "
            "host name that it was issued for; for a private authority, give `ca_file`."
        ) from error
    except ssl.SSLError as error:
        raise MailboxError(
            f"TLS with {server} failed ({error.reason}). Port 993 usually takes imaps://, "
            "and 143 imap://."
        ) from error
    except TimeoutError as error:
        raise MailboxError(
            f"{server} did not answer within {timeout:g} s. Check the server and the port, or "
            "raise `timeout` in [sync]."
        ) from error
    except (imaplib.IMAP4.abort, ConnectionResetError, BrokenPipeError) as error:
        if is_busy(str(error)):
            raise _busy(address, printable(str(error))) from error
        raise MailboxError(
            f"{server} dropped the connection ({printable(str(error))}). If this goes on, check "
            "that it is an IMAP server, and see its log."
        ) from error
    except OSError as error:
        raise MailboxError(
            f"Cannot reach {server}: {error.strerror}. Check the address, and that the server "
            "is running."
        ) from error
    # imaplib lets these two through from a greeting or a challenge that it cannot decode.
    except (imaplib.IMAP4.error, UnicodeError, binascii.Error) as error:
        if is_busy(str(error)):
            raise _busy(address, printable(str(error))) from error
        raise MailboxError(
            f"{server} gave an answer that cannot be used ({printable(str(error))}). Check that "
            "it is an IMAP server, and see its log."
        ) from error


def _busy(address: ImapAddress, said: str) -> BusyError:
    error = BusyError(
        f"{address.host} is busy or at a limit ({said}). That is no fault of the password or the "
        "mail. If it goes on, raise the server's limit, or lower `connections` in [sync]."
    )
    error.retry_after = backoff(said)
    return error


@lru_cache(maxsize=32)  # loading the system's authorities costs more than a whole quiet pass
def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise MailboxError(
            f"Cannot read certificates from {ca_file}: {error.strerror}. `ca_file` must be PEM."
        ) from error


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
