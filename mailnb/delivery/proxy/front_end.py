"""The SMTP and LMTP proxy. It keeps no queue: a 250 to a message is the next hop's own.

Its only 5xx to well-formed mail is the 552 with which SMTP answers a message that is too large.
"""

import io
import ssl
import time
from dataclasses import dataclass
from typing import Self

from mailnb.delivery.limits import refuse
from mailnb.delivery.nexthop.factory import hostname, next_hop
from mailnb.delivery.nexthop.hop import EXTENSIONS, NextHop, Transaction
from mailnb.delivery.nexthop.smtp_client import Reply
from mailnb.delivery.proxy.copies import deliver, one_reply
from mailnb.delivery.proxy.session import Session
from mailnb.delivery.service import Service
from mailnb.delivery.wire.dotstuff import DataDecoder
from mailnb.delivery.wire.envelope import (
    XFORWARD_NAMES,
    CommandError,
    Envelope,
    parse_mail,
    parse_rcpt,
    parse_xforward,
)
from mailnb.delivery.wire.tls import listener_context
from mailnb.settings import Settings

NO_ROOM = "452 4.3.1 Too much mail in flight, try again later"
_VERBS = ("MAIL", "RCPT", "DATA", "QUIT", "XFORWARD", "RSET", "NOOP", "STARTTLS", "VRFY", "HELP")


@dataclass(frozen=True, slots=True)
class Route:
    """The next hop and TLS that the settings give. Building one checks that they can be used."""

    hop: NextHop
    hostname: str
    tls: ssl.SSLContext | None
    tls_required: bool

    @classmethod
    def of(cls, settings: Settings) -> Self:
        tls = settings.serve.tls
        context = listener_context(tls) if tls else None
        return cls(next_hop(settings), hostname(settings), context, bool(tls and tls.required))


@dataclass(slots=True)
class Proxy:
    """`route` is replaced on reload, and counts from each connection's next message."""

    service: Service
    route: Route


class SmtpProxy(Session):
    VERBS: tuple[str, ...] = ("HELO", "EHLO", *_VERBS)
    VIA = "smtp"
    SIZE = "SIZE {}"
    TOO_LARGE = "552 5.3.4 The message is larger than the size limit"

    def __init__(self, proxy: Proxy) -> None:
        super().__init__(proxy.service, proxy.route.hostname)
        self._proxy = proxy
        self._tls = proxy.route.tls
        self._greeted = False
        self._forwarded: dict[str, str] = {}
        self._current: tuple[Envelope, Transaction] | None = None
        self._room = 0

    async def smtp_HELO(self, hostname: str) -> None:
        self._greet(hostname)
        self.reply(f"250 {self.hostname}")

    async def smtp_EHLO(self, hostname: str) -> None:
        self._greet(hostname)
        passed_on = await self._proxy.route.hop.extensions()
        lines = [
            self.hostname,
            "PIPELINING",
            self.SIZE.format(self.service.settings.serve.max_message_bytes),
            *(name for name in EXTENSIONS if name in passed_on),
            *(["STARTTLS"] if self._tls and not self.secure else []),
            f"XFORWARD {' '.join(XFORWARD_NAMES)}",
        ]
        self.reply("250-" + "\r\n250-".join(lines) + "\r\n250 ENHANCEDSTATUSCODES")

    async def smtp_STARTTLS(self, _: str) -> None:
        if not self._tls or self.secure:
            raise CommandError("454 4.7.0 TLS is not available")
        self.reset()
        self._greeted = False
        await self.start_tls(self._tls)

    async def smtp_XFORWARD(self, argument: str) -> None:
        if self._current:
            raise CommandError("503 5.5.1 A message is in progress")
        self._forwarded |= parse_xforward(argument)
        self.reply("250 2.0.0 OK")

    async def smtp_MAIL(self, argument: str) -> None:
        """The next hop is asked along with the first recipient, which saves a round trip."""
        if not self._greeted:
            raise CommandError("503 5.5.1 Say hello first")
        if self._current:
            raise CommandError("503 5.5.1 A message is in progress")
        if self._proxy.route.tls_required and not self.secure:
            # Not RFC 3207's 530: a client that is set up wrongly would bounce all its mail.
            refuse("tls", "deferred a client that did not start TLS")
            raise CommandError("451 4.7.0 Must issue a STARTTLS command first")
        sender = parse_mail(argument)
        # Room for a declared size is set aside now, so the message is not turned away half sent.
        self._room = 0
        if refusal := self._make_room(int(sender.parameters.get("SIZE", 0))):
            raise CommandError(refusal)
        envelope = Envelope(sender, self._forwarded)
        self._current = envelope, self._proxy.route.hop.transaction(envelope)
        self.client.begin()
        self.reply("250 2.1.0 OK")

    async def smtp_RCPT(self, argument: str) -> None:
        if not self._current:
            raise CommandError("503 5.5.1 Send MAIL first")
        envelope, transaction = self._current
        recipient = parse_rcpt(argument)
        if len(envelope.recipients) >= self.service.settings.serve.max_recipients:
            refuse("max_recipients", "deferred a recipient")
            raise CommandError("452 4.5.3 Too many recipients")
        if envelope.recipients and self.VIA == "smtp" and self._proxy.route.hop.answers_each:
            # SMTP has one reply for all recipients. If one of several mailboxes were full, the
            # others would get another copy at every retry.
            raise CommandError("452 4.5.3 One recipient at a time")
        if not self.client.hold(len(argument)):
            return self.hang_up("421 4.3.1 Too much mail in flight, try again later")
        reply = await transaction.check(recipient)
        if reply.ok:
            envelope.recipients.append(recipient)
        self.reply(str(reply))

    async def smtp_DATA(self, argument: str) -> None:
        if not self._current or not self._current[0].recipients:
            raise CommandError("503 5.5.1 No recipient was accepted")
        if argument:
            raise CommandError("501 5.5.4 DATA takes no argument")
        self.reply("354 End the message with <CR><LF>.<CR><LF>", now=True)
        envelope, transaction = self._current
        try:
            await self._relay(envelope, transaction)
        except CommandError as refusal:
            for _ in range(len(envelope.recipients) if self.VIA == "lmtp" else 1):
                self.reply(str(refusal))
        self.reset()

    async def smtp_RSET(self, _: str) -> None:
        self.reply("250 2.0.0 OK")
        self.reset()

    async def smtp_NOOP(self, _: str) -> None:
        self.reply("250 2.0.0 OK")

    async def smtp_VRFY(self, _: str) -> None:
        self.reply("252 2.0.0 Send some mail and see")

    async def smtp_HELP(self, _: str) -> None:
        self.reply(f"250 2.0.0 Commands: {' '.join(self.VERBS)}")

    async def smtp_QUIT(self, _: str) -> None:
        self.hang_up("221 2.0.0 Bye")

    def reset(self) -> None:
        self._forwarded = {}
        if self._current:
            self._current[1].close()
            self._current = None
            self.client.end()

    def _greet(self, hostname: str) -> None:
        if not hostname:
            raise CommandError("501 5.5.4 Give your host name")
        self.reset()
        self._greeted = True

    async def _relay(self, envelope: Envelope, transaction: Transaction) -> None:
        replies: list[Reply] = []

        def wanted() -> bool:
            return not self.transport.is_closing() and all(r.code // 100 != 4 for r in replies)

        # No variable holds the message here, so its memory is freed once a renamed copy is made.
        async for reply in deliver(
            self.service, transaction, envelope, await self._read(), via=self.VIA, wanted=wanted
        ):
            if self.VIA == "smtp":
                replies.append(reply)
            else:  # RFC 2033 §4.2: one reply for each accepted recipient.
                self.reply(str(reply), now=True)
        if replies:
            self.reply(str(one_reply(replies)), now=True)

    async def _read(self) -> bytes:
        """A message that meets a limit is read to its end and dropped, with a CommandError."""
        decoder = DataDecoder()
        message = io.BytesIO()
        refusal = None
        while decoder.rest is None:
            while not self.unread:
                await self.more()
            self.active = time.monotonic()
            piece = decoder.feed(self.unread)
            self.unread.clear()
            if not refusal:
                message.write(piece)
                if refusal := self._make_room(message.tell()):
                    message.close()
        self.unread += decoder.rest
        if refusal:
            raise CommandError(refusal)
        return message.getvalue()

    def _make_room(self, size: int) -> str | None:
        """Reserve room for the message to grow to this size, or return the refusal."""
        if size > self.service.settings.serve.max_message_bytes:
            self.client.release()
            refuse("max_message_bytes", "refused a message")
            return self.TOO_LARGE
        more, self._room = size - self._room, max(size, self._room)
        return None if more <= 0 or self.client.hold(more) else NO_ROOM


class LmtpProxy(SmtpProxy):
    # RFC 2033 §4.1: LHLO replaces HELO and EHLO.
    VERBS = ("LHLO", *_VERBS)
    VIA = "lmtp"
    # The mail server has already accepted the message, and would bounce it if told of a size limit.
    # With a temporary refusal, it stays in the queue until the limit is raised.
    SIZE = "SIZE"
    TOO_LARGE = "452 4.3.4 The message is larger than mailnb's serve.max_message_bytes"

    smtp_LHLO = SmtpProxy.smtp_EHLO
