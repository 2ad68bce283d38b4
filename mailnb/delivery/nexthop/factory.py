"""The next hop that the settings name."""

import asyncio
import socket

from mailnb.delivery.nexthop.hop import NextHop
from mailnb.delivery.nexthop.maildir import Maildirs
from mailnb.delivery.nexthop.relay import Relay
from mailnb.delivery.wire.envelope import CommandError, Envelope, parse_mail, parse_rcpt
from mailnb.errors import MailnbError, SettingsError
from mailnb.printable import printable
from mailnb.settings import Settings
from mailnb.settings.endpoints import parse_destination


def hostname(settings: Settings) -> str:
    return settings.serve.hostname or socket.gethostname()


def next_hop(settings: Settings) -> NextHop:
    if settings.serve.next_hop is None:
        raise SettingsError(
            "The proxy has nowhere to deliver. Give --next-hop, or set next_hop under [serve]: "
            "lmtp://127.0.0.1:24, for example."
        )
    destination = parse_destination(settings.serve.next_hop)
    if destination.protocol == "maildir":
        return Maildirs(destination.address.path, settings)
    return Relay(destination, settings.serve, hostname(settings))


def probe(settings: Settings, recipient: str | None = None) -> str:
    """Try the next hop without sending mail. Says what was found, or raises a MailnbError."""
    return asyncio.run(_probe(next_hop(settings), recipient))


async def _probe(hop: NextHop, recipient: str | None) -> str:
    await hop.verify()
    if recipient is None:
        return f"{hop} is ready for mail"
    transaction = hop.transaction(Envelope(parse_mail("FROM:<>")))
    try:
        reply = await transaction.check(parse_rcpt(f"TO:<{recipient}>"))
    except CommandError:
        raise MailnbError(f"'{printable(recipient)}' is not an address.") from None
    finally:
        transaction.close()
    if not reply.ok:
        raise MailnbError(
            f"The next hop {hop} refuses {printable(recipient)}: {reply}. Check that it has such "
            "a mailbox."
        )
    return f"{hop} takes mail for {printable(recipient)}"
