"""Which addresses are the same person as a login without a domain.

The model of a bare `alice` scores every alice@ that has none, be it a colleague's correspondent
at another site or a virtual user at this one. The page shows mail and lists, so it asks for more.
"""

from typing import NamedTuple

from mailnb.settings.endpoints import parse_destination
from mailnb.spamfilter import SpamFilter
from mailnb.store.database import Database, marks
from mailnb.store.tables.record import learners, recorded_as
from mailnb.users import bare_login

# The other front ends also see mail that is only passing through.
_DELIVERING = ("lmtp", "pipe", "imap")


class Person(NamedTuple):
    # Under which their mail is recorded.
    names: tuple[str, ...]
    # Whether the mailbox, labels and lists of the bare login are theirs.
    has_login: bool
    # A bare login scores mail for some addresses, but none of them is known to be its own.
    unplaced: bool = False


def person_of(spam_filter: SpamFilter, owner: str) -> Person:
    login = bare_login(owner)
    if owner == login:
        own = _addresses_of(spam_filter, login)
        unplaced = not own and len(recorded_as(spam_filter.db, login)) > 1
        return Person((login, *own), has_login=True, unplaced=unplaced)
    if spam_filter.settings.local_domains:
        served = learners(spam_filter.db, [owner])[owner] == login
        return Person((owner,), served and spam_filter.users.is_local(owner))
    return Person((owner,), owner in _addresses_of(spam_filter, login))


def _addresses_of(spam_filter: SpamFilter, login: str) -> list[str]:
    """Unless the settings say: the one that is delivered to, or those that reach its mailbox."""
    db, settings = spam_filter.db, spam_filter.settings
    addresses = recorded_as(db, login)[1:]
    if settings.local_domains:
        return list(filter(spam_filter.users.is_local, addresses))
    hop = settings.serve.next_hop
    ways = _DELIVERING + ("smtp",) * bool(hop and parse_destination(hop).protocol != "smtp")
    sql = (
        f"SELECT 1 FROM decisions WHERE owner = ? AND result = 'passed' AND via IN ({marks(ways)})"
    )
    delivered = [each for each in addresses if db.rows(f"{sql} LIMIT 1", (each, *ways))]
    if len(delivered) == 1:
        return delivered
    return [each for each in delivered if _reaches(db, each, login, delivered)]


def _reaches(db: Database, address: str, login: str, namesakes: list[str]) -> bool:
    """Whether the login has labelled a message that came for this address and for no namesake."""
    sql = (
        "SELECT 1 FROM decisions d CROSS JOIN ledger l WHERE d.owner = ? AND l.owner = ? "
        "AND l.identity = d.identity AND NOT EXISTS (SELECT 1 FROM decisions o WHERE "
        f"o.owner IN (?, {marks(namesakes)}) AND o.owner <> d.owner AND o.identity = d.identity) "
        "LIMIT 1"
    )
    return bool(db.rows(sql, (address, login, login, *namesakes)))
