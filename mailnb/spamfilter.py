"""Score, learn, forget, retrain: the one door to the model and the store.

A SpamFilter is for one thread at a time; any number may share a database. Every `user` is an
address or a login, and is resolved here. A database failure is a StoreError.
"""

import dataclasses
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Self

from msgspec.structs import replace

from mailnb.errors import DamageError, MailnbError
from mailnb.features import Features, extract_many
from mailnb.learning.lesson import Lesson, Outcome
from mailnb.mail.author import address_in
from mailnb.mail.identity import identity
from mailnb.mail.mime import Message, parse
from mailnb.mail.original import original_of
from mailnb.mail.sender.authentication import Proof
from mailnb.mail.sender.results import FIELD as RESULTS_FIELD
from mailnb.mail.sender.trust import Trust, relay_hash, trust_at_delivery, trust_in_folders
from mailnb.model.evidence import Layout
from mailnb.model.judgement import Judgement, is_narrow
from mailnb.model.model import Model
from mailnb.model.sentences import sentence
from mailnb.model.starter import starter_model
from mailnb.rulings.case import Letter, Ruling
from mailnb.rulings.order import Rulings
from mailnb.settings import Settings
from mailnb.store.factory import connect
from mailnb.store.tables import choices, ties
from mailnb.store.tables.ledger import Ledger
from mailnb.store.tables.models import Models
from mailnb.store.tables.schema import SITE
from mailnb.users import Person, Users, names_of
from mailnb.verdict import Explanation, Label, Verdict

if TYPE_CHECKING:  # What learns is imported at first use: `mailnb filter` starts for each message.
    from mailnb.learning.learner import Learner
    from mailnb.learning.mender import Mender

SITE_CHECK_EVERY = 10
SETTLE_SHARE = 0.03


class Arrival(NamedTuple):
    """A message that is being delivered."""

    users: Sequence[str]
    raw: bytes
    # MAIL FROM, "" for a bounce. A stored message has it as Return-Path.
    envelope_sender: str | None = None
    parsed: Message | None = None
    # What mailnb has verified.
    report: str = ""
    # As in `Trust`.
    own_server: bool = True


@dataclasses.dataclass(slots=True)
class _Recipient:
    """What has been read from the database to score a user's mail."""

    user: str
    choices: choices.Choices
    # The most personal first, and whose that is. The lists decide even if these cannot be read.
    models: tuple[list[Model], str | None] | None = None


class SpamFilter:
    """A spam filter for any number of users, on a SQLite file or a postgresql:// URL.

    >>> offer = b"From: winner@prizes.example\\nSubject: Prize %d\\n\\nClaim your free cash now!"
    >>> note = b"From: bob@example.org\\nSubject: Lunch %d\\n\\nShall we meet at noon?"
    >>> with SpamFilter(":memory:") as spam_filter:
    ...     for number in range(50):
    ...         _ = spam_filter.learn("alice", offer % number, "spam")
    ...         _ = spam_filter.learn("alice", note % number, "ham")
    ...     [spam_filter.score("alice", raw % 99).name for raw in (offer, note)]
    ['spam', 'ham']

    A database that is missing is made, unless `create` is false.
    """

    def __init__(
        self, db: str | os.PathLike[str], settings: Settings | None = None, *, create: bool = True
    ) -> None:
        self.settings = settings or Settings()
        self.users = Users(self.settings)
        self.db = connect(db, create=create)
        self.models = Models(self.db)
        self._location = db
        self.rulings = Rulings(self.db, self.users, self.settings)
        # What was read for the latest user is used again, until the database changes.
        self._latest: _Recipient | None = None
        self._revision: object = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if "_mender" in vars(self):
            self._mender.wait()
        self.db.close()

    def score(self, user: str, raw: bytes) -> Verdict:
        return self.score_many(user, [raw])[0]

    def score_many(self, user: str, mail: Sequence[bytes]) -> list[Verdict]:
        """As `score` for each, and faster: one step for all stays in the processor's caches."""
        trust = trust_in_folders(self.users, user)
        messages = zip(mail, list(map(parse, mail)), strict=True)
        letters = [Letter(raw, message, self.settings, trust) for raw, message in messages]
        _extract_together(letters)
        self._forget_if_changed()
        return [self._decide(user, letter)[0].verdict for letter in letters]

    def score_each(
        self,
        users: Sequence[str],
        raw: bytes,
        envelope_sender: str | None = None,
        *,
        parsed: Message | None = None,
        report: str = "",
        own_server: bool = True,
    ) -> list[Verdict]:
        """A verdict for each user on an `Arrival`, from one reading of it."""
        arrival = Arrival(users, raw, envelope_sender, parsed, report, own_server)
        return self.score_arrivals([arrival])[0]

    def score_arrivals(self, arrivals: Sequence[Arrival]) -> list[list[Verdict]]:
        """As `score_each` for each, and faster."""
        letters = list(map(self._as_delivered, arrivals))
        _extract_together(letters)
        self._forget_if_changed()
        found = []
        for arrival, letter in zip(arrivals, letters, strict=True):
            sketch = letter.sketch if self.settings.record_days else None
            rulings = [self._decide(user, letter, arrival.report, sketch) for user in arrival.users]
            found.append([ruling.verdict for ruling, _ in rulings])
        return found

    def score_features(self, user: str, features: Features) -> Verdict:
        """The model's verdict, whatever the lists say, on a `Lesson`'s features."""
        self._forget_if_changed()
        judgement = self._judge(self._recipient(user), features)
        return judgement.verdict(self.users.policy(user).threshold)

    def explain(self, user: str, raw: bytes) -> Explanation:
        from mailnb.reasons import explanation

        letter = Letter(raw, parse(raw), self.settings, self.trust(user))
        self._forget_if_changed()
        ruling, judgement = self._decide(user, letter)
        ledger = Ledger(self.db, ruling.verdict.model or self.users.resolve(user))
        return explanation(letter, ruling, judgement, ledger)

    def trust(self, user: str) -> Trust:
        """Whose reports on a sender are believed in this user's mail. `Lesson.of` needs it."""
        trust = trust_in_folders(self.users, user)
        return trust._replace(relays=self._relays(user)) if trust.can_prove else trust

    def model_for(self, user: str) -> str | None:
        """Whose labels score this user's mail: their own, their bare login's, or nobody's."""
        return self._models_for(user, mend=False)[1]

    def stopped_newsletters(self, user: str) -> list[str]:
        """The addresses of the newsletters that the user has junked, and not rescued since."""
        authors = Ledger(self.db, self.model_for(user) or self.users.resolve(user)).stopped()
        return list(dict.fromkeys(filter(None, map(address_in, authors))))

    def person(self, user: str) -> Person:
        """Under which names the mail of this resolved user is recorded."""
        from mailnb.store.tables.people import RecordedDeliveries

        return self.users.person(user, RecordedDeliveries(self.db))

    def can_flag(self, user: str | None) -> bool:
        """Whether enough has been learned to call anything spam. None is a user without labels."""
        owners = list(self._site)
        if user is not None and (owner := self.model_for(user)):
            owners.append(owner)
        summaries = map(self.models.summary, owners)
        return self.settings.starter or any(each and each.can_flag for each in summaries)

    def has_narrow_ham(self, user: str) -> bool:
        """Whether mail from shops and services that looks like spam is mostly only "unsure"."""
        models = self._models_for(user, mend=False)[0]
        return all(is_narrow(model) for model in models if model is not starter_model())

    def label(self, user: str, raw: bytes) -> Label | None:
        entry = Ledger(self.db, self.users.resolve(user)).entry(identity(original_of(raw).raw))
        return entry.label if entry else None

    def learn(self, user: str, raw: bytes, label: Label, *, strong: bool = True) -> Outcome:
        """Ham that is not `strong` is taken for mail that was merely kept."""
        lesson = Lesson.of(raw, label, strong=strong, source="api", trust=self.trust(user))
        if lesson.refusal:
            raise MailnbError(f"Not learned. This is {lesson.refusal}.")
        kept = label == "ham" and not strong
        return self.learn_many(user, [lesson.as_kept() if kept else lesson])[0]

    def learn_many(self, user: str, lessons: Iterable[Lesson]) -> list[Outcome]:
        """In one transaction, which holds up other writers: give a few hundred at a time."""
        batch = list(lessons)
        with self.learner(user, in_bulk=True) as learner:
            learner.ledger.expect([lesson.identity for lesson in batch])
            start = learner.model.summary.position
            outcomes = [learner.learn(lesson) for lesson in batch]
        due = learner.model.summary.position // SITE_CHECK_EVERY > start // SITE_CHECK_EVERY
        if due and not self.db.in_transaction:
            self.update_site_model()
        return outcomes

    def forget(self, user: str, raw: bytes) -> bool:
        """False if the message had no label."""
        lesson = Lesson.of(raw, "ham", source="forget", trust=self.trust(user))
        with self.learner(user) as learner:
            return learner.forget(lesson)

    def retrain(self, user: str) -> None:
        with self.learner(user) as learner:
            if learner.model.summary.position:
                learner.replay()

    def settle(self, user: str) -> None:
        """Bring the user's model and the site's up to their best. Call it after bulk learning."""
        with self.learner(user) as learner:
            summary = learner.model.summary
            if summary.unsettled > SETTLE_SHARE * sum(summary.weights):
                learner.replay()
        self.update_site_model()

    @property
    def _site(self) -> tuple[str, ...]:
        return (SITE,) if self.settings.site_model else ()

    def update_site_model(self, *, force: bool = False) -> None:
        """Rebuild the site model if enough has changed. Call it outside any transaction."""
        from mailnb.learning.mending import report
        from mailnb.learning.site_upkeep import update_site_model

        if self.settings.site_model:
            try:
                update_site_model(self.db, self.models, force)
            except DamageError as error:  # which must not fail the learning that came before
                report(SITE, error)
        elif force:
            with self.db.transaction(SITE):
                self.models.delete(SITE)

    def learner(self, user: str, *, in_bulk: bool = False) -> AbstractContextManager["Learner"]:
        """A transaction on one user's rows. Whatever else is written inside it is part of it."""
        from mailnb.learning.transaction import learning

        user, note = self.users.resolve(user), self.rulings.note_lessons
        return learning(self.db, self.models, user, note, in_bulk=in_bulk)

    @cached_property
    def _mender(self) -> "Mender":
        from mailnb.learning.mender import Mender

        return Mender(self._location)

    def _relays(self, user: str) -> frozenset[int]:
        return ties.relays(self.db, names_of(self.users.resolve(user)))

    def _as_delivered(self, arrival: Arrival) -> Letter:
        """It is read with the fields that it will have in the mailbox."""
        _, raw, sender, parsed, report, own_server = arrival
        message = parsed or parse(raw)
        added = [(RESULTS_FIELD, report.encode())] if report else []
        if sender is not None:
            added.insert(0, ("return-path", f"<{sender}>".encode(errors="replace")))
        if added:
            message = replace(message, fields=added + message.fields, body=None)
        trust = trust_at_delivery(self.settings)._replace(own=bool(report), own_server=own_server)
        return Letter(raw, message, self.settings, trust, arriving=sender is not None)

    def _decide(
        self, user: str, letter: Letter, report: str = "", sketch: bytes | None = None
    ) -> tuple[Ruling, Judgement | None]:
        """The one way to a verdict. There is no judgement where the model had no say."""
        recipient = self._recipient(user)
        relay = letter.authentication.relay
        if letter.proof is Proof.RELAYED and relay_hash(relay) in self._relays(user):
            letter = letter.through_a_known_relay
        judgement = None

        def by_model(threshold: float) -> Verdict:
            nonlocal judgement
            judgement = self._judge(recipient, letter.features)
            return judgement.verdict(threshold)

        ruling = self.rulings.decide(user, letter, by_model, recipient.choices)
        reason = ruling.sentence or (sentence(judgement, ruling.verdict) if judgement else "")
        verdict = dataclasses.replace(ruling.verdict, report=report, reason=reason, sketch=sketch)
        return ruling._replace(verdict=verdict), judgement

    def _forget_if_changed(self) -> None:
        """Call before scoring, so that what any process has stored counts from the next message."""
        # It is read again each second in any case, which lets `Models` look after its cache.
        revision = self.db.revision(), int(time.monotonic())
        if revision != self._revision:
            self._revision, self._latest = revision, None

    def _recipient(self, user: str) -> _Recipient:
        user = self.users.resolve(user)
        if not self._latest or self._latest.user != user:
            self._latest = _Recipient(user, choices.of_user(self.db, names_of(user)))
        return self._latest

    def _judge(self, recipient: _Recipient, features: Features) -> Judgement:
        recipient.models = recipient.models or self._models_for(recipient.user)
        return Judgement(Layout(features), *recipient.models)

    def _models_for(self, user: str, *, mend: bool = True) -> tuple[list[Model], str | None]:
        """With `mend`, any that are damaged or outdated are rebuilt in the background."""
        names = names_of(self.users.resolve(user))
        stored = self.models.load(*names, *self._site)
        damaged = self.models.damaged.copy()
        if mend:
            self.models.damaged.clear()
            for name in (*damaged, *(name for name in stored if stored[name].summary.outdated)):
                self._mender.notice(name)
        general = [stored[SITE]] if SITE in stored and stored[SITE].summary.can_flag else []
        general += [starter_model()] if self.settings.starter else []
        for name in names:
            if name in damaged:  # nobody else's labels may stand in for theirs
                return [Model()], None
            if name in stored and stored[name].summary.labels:
                return [stored[name], *general], name
        return general or [Model()], None


def _extract_together(letters: Sequence[Letter]) -> None:
    messages = [letter.message for letter in letters]
    extracted = extract_many(messages, [letter.authentication for letter in letters])
    for letter, features in zip(letters, extracted, strict=True):
        letter.features = features
