"""What the rulings know of a message and its recipient. Nothing is worked out until one asks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from mailnb.addresses import without_detail
from mailnb.features import Features, extract
from mailnb.learning.lesson import sender_hash
from mailnb.lists import holds_gtube
from mailnb.mail.mime import Message
from mailnb.mail.sender.authentication import Proof, authenticate, credited
from mailnb.mail.sender.trust import Trust, relay_hash
from mailnb.mail.upstream import opinion_in
from mailnb.rulings import sent
from mailnb.rulings.bounces import Bounce, read_bounce
from mailnb.rulings.sketch import sketch_of
from mailnb.rulings.upstream import opinion_of_lists
from mailnb.settings import Settings
from mailnb.store.database import Database
from mailnb.store.tables import ties
from mailnb.users import Users, names_of
from mailnb.verdict import Verdict

IMPOSTOR = "It names a sender whose mail you want, but unlike theirs it looks forged."
# A rule that flags a message puts its score at least this far above the threshold.
RULE_MARGIN = 5.0


class Ruling(NamedTuple):
    """`sentence` and `notes` may quote a sender's address: escape them."""

    verdict: Verdict
    # Why, for the mailbox's owner. Empty where the model decided.
    sentence: str = ""
    # What was passed over, and why.
    notes: tuple[str, ...] = ()

    def noting(self, note: str) -> "Ruling":
        return self._replace(notes=(*self.notes, note))

    def overruled(self, verdict: Verdict, sentence: str) -> "Ruling":
        return Ruling(verdict, sentence, self.notes)

    def flagged_by(self, rule: str, sentence: str) -> "Ruling":
        score = max(self.verdict.score, self.verdict.threshold + RULE_MARGIN)
        spam = replace(self.verdict, score=score, probability=1.0, unsure=False, rule=rule)
        return self.overruled(spam, sentence)


class Letter:
    """One message, for all of its recipients."""

    def __init__(
        self,
        raw: bytes,
        message: Message,
        settings: Settings,
        trust: Trust,
        *,
        arriving: bool = False,
    ) -> None:
        self.raw = raw
        self.message = message
        self.authentication = authenticate(message, trust)
        self.settings = settings
        self._trust = trust
        # It is being delivered, and so has no verdict of mailnb's in its header yet.
        self.arriving = arriving
        self.author = message.author
        self.is_test = holds_gtube(message)
        name = settings.upstream
        self.upstream = opinion_in(raw, name, arriving=arriving) if name else None
        # What the site's DNS lists said of it.
        self.listed = opinion_of_lists(self.authentication.listings)
        # Whether it is a copy of a wave, once that has been looked up for one recipient.
        self.in_wave: bool | None = None

    @cached_property
    def features(self) -> Features:
        """A caller that has them already may set them."""
        return extract(self.message, self.authentication)

    @cached_property
    def through_a_known_relay(self) -> "Letter":
        """As it reads to a user who keeps mail from the list or forwarder that it came by."""
        trust = self._trust._replace(relays=frozenset({relay_hash(self.authentication.relay)}))
        return Letter(self.raw, self.message, self.settings, trust, arriving=self.arriving)

    @cached_property
    def bounce(self) -> Bounce | None:
        return read_bounce(self.message)

    @cached_property
    def answered(self) -> list[int]:
        """It is a reply if the user's sent mail shows any one of these facts."""
        return sent.answered_by(self.message.fields, without_detail(self.author.address))

    @property
    def proof(self) -> Proof:
        return self.authentication.proof

    @property
    def sender_hash(self) -> int:
        """As the ledger has it, for this sender's earlier mail."""
        return sender_hash(credited(self.author.address, self.authentication.failed_via))

    @cached_property
    def sketch(self) -> bytes | None:
        return sketch_of(self.features)


@dataclass
class Case:
    """One message for one user."""

    letter: Letter
    user: str
    db: Database
    users: Users
    unstored_facts: Mapping[int, float]
    owners: tuple[str, ...] = field(init=False)
    # Whose labels scored it, once the model has been asked.
    labelled_by: str | None = None
    # False once it is known that nothing is stored of whom the user writes to.
    has_written: bool = True

    def __post_init__(self) -> None:
        self.owners = names_of(self.user)

    @cached_property
    def past(self) -> ties.Past:
        return ties.past(self.db, self.labelled_by or self.user, self.letter.sender_hash)

    @cached_property
    def is_impostor(self) -> bool:
        """From looks forged, and none of this sender's wanted mail did."""
        return self.letter.authentication.may_be_forged and not self.past.looks_forged
