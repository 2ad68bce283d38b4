"""The order of the rules that decide a verdict. The first that applies wins:

1. A digest or link that mailnb wrote is not spam. The GTUBE test string is.
2. The allow and block lists: the user's, the domain's, then the site's.
3. A copy of a message that the administrator has stopped is spam.
4. A reply to the user's own message, or a bounce of it, is not spam.
5. An issue of a newsletter that the user has junked is spam.
6. A wave is spam, unless the user keeps that sender's mail or writes to them.
7. The model's score. It is at most 0 for a sender who had logged in, is raised by a filter ahead
   or a DNS list, and is lowered for someone the user writes to.

A change to a user's lists or preferences counts from the next message on.
The rest is looked up only where it could change the verdict.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from mailnb import lists
from mailnb.learning.lesson import Lesson
from mailnb.mail.headers import Fields, first
from mailnb.mail.identity import identity
from mailnb.mail.sender.trust import relay_hash
from mailnb.mail.upstream import Opinion
from mailnb.rulings import sent, upstream
from mailnb.rulings.case import IMPOSTOR, Case, Letter, Ruling
from mailnb.rulings.correspondents import by_correspondents
from mailnb.rulings.listed import ALLOW_SCORE, by_lists, stored_entry
from mailnb.rulings.newsletters import by_junked_newsletters
from mailnb.rulings.stops import Stops, by_stops
from mailnb.rulings.waves import Waves, by_waves
from mailnb.settings import Mode, Settings
from mailnb.store.database import Database
from mailnb.store.tables import choices, ties
from mailnb.store.tables.web import NOTICE_DOMAIN, is_notice
from mailnb.users import Users
from mailnb.verdict import Verdict


class Rulings:
    def __init__(self, db: Database, users: Users, settings: Settings) -> None:
        self.waves, self._stops = Waves(db), Stops(db)
        # Facts from Sent that a dry run has read and may not store, by user.
        self.unstored: Mapping[str, Mapping[int, float]] = {}
        self._settings = settings
        self._db = db
        self._users = users

    def decide(
        self,
        user: str,
        letter: Letter,
        model: Callable[[float], Verdict],
        chosen: choices.Choices | None = None,
    ) -> Ruling:
        """`model` gives its verdict at a threshold, and is asked only if it has a say."""
        owner = self._users.resolve(user)
        case = Case(letter, owner, self._db, self._users, self.unstored.get(owner, {}))
        policy = self._users.policy(user)
        if _is_own_mail(case):
            verdict = Verdict(ALLOW_SCORE, 0.0, policy.threshold, rule="own mail")
            return Ruling(verdict, "The spam filter wrote this message itself.")
        chosen = chosen or choices.of_user(self._db, case.owners)
        case.has_written = chosen.has_written
        entries = []
        if chosen.has_entries or lists.are_configured(policy.levels):
            keys = lists.keys_for(letter.author.addresses)
            stored = choices.naming(self._db, case.owners, keys) if chosen.has_entries else ()
            entries = lists.matching(keys, map(stored_entry, stored), policy.levels)
        ruling = self._weigh(case, entries, chosen.threshold or policy.threshold, model)
        return _in_chosen_mode(ruling, letter, chosen.mode) if chosen.mode else ruling

    def _weigh(
        self,
        case: Case,
        entries: Sequence[lists.Entry],
        threshold: float,
        model: Callable[[float], Verdict],
    ) -> Ruling:
        listed, notes = by_lists(case.letter, entries, threshold)
        if listed:
            return listed._replace(notes=notes)
        ruling = Ruling(model(threshold), notes=notes)
        case.labelled_by = ruling.verdict.model
        ruling = _with_other_opinions(_spared_after_login(ruling, case), case)
        ruling = by_waves(by_junked_newsletters(ruling, case), case, self.waves)
        return by_stops(by_correspondents(ruling, case), case.letter, self._stops.current())

    def note_lessons(self, user: str, lessons: Sequence[Lesson]) -> None:
        """Call inside the transaction that learned them."""
        if self._settings.site_model:
            self.waves.note(user, lessons)
        wanted = [each for each in lessons if each.label == "ham"]
        despite: dict[ties.Suspicion, dict[int, bytes]] = {
            "suspected": {e.sender_hash: e.identity for e in wanted if e.suspected and not e.kept},
            "forged": {e.sender_hash: e.identity for e in wanted if e.may_be_forged},
            "relayed": {relay_hash(e.relay): e.identity for e in wanted if e.relay},
        }
        for suspicion, by_sender in despite.items():
            if by_sender:
                ties.put_rescues(self._db, user, suspicion, by_sender)

    def note_sent(self, user: str, headers: Iterable[Fields]) -> None:
        """Remember whom the user wrote to. Noting a message twice changes nothing."""
        self.note_facts(user, sent.facts_in(headers))

    def note_facts(self, user: str, facts: Mapping[int, float]) -> None:
        """As `note_sent`, for a caller that may not hold the database while it reads."""
        user = self._users.resolve(user)
        if facts:
            with self._db.transaction(user):
                ties.put_facts(self._db, user, facts)


def _is_own_mail(case: Case) -> bool:
    claimed = NOTICE_DOMAIN.encode() in first(case.letter.message.fields, "message-id")
    return claimed and is_notice(case.db, case.user, identity(case.letter.raw))


def _in_chosen_mode(ruling: Ruling, letter: Letter, mode: Mode) -> Ruling:
    """Turning mailnb off must not silence the filter ahead of it."""
    verdict = ruling.verdict
    if mode == "off" and letter.upstream:
        verdict = upstream.alone(letter.raw, letter.settings) or verdict
    return ruling._replace(verdict=replace(verdict, mode=mode))


def _spared_after_login(ruling: Ruling, case: Case) -> Ruling:
    verdict = ruling.verdict
    if verdict.name == "ham" or not case.letter.authentication.logged_in:
        return ruling
    fact = "Its sender had logged in to this site's own server"
    if case.past.junked:
        return ruling.noting(f"{fact}, but that was passed over: you have junked their mail.")
    score = min(verdict.score, 0.0)
    ham = replace(verdict, score=score, probability=0.0, unsure=False, rule="logged in")
    return ruling.overruled(ham, f"{fact}.")


def _with_other_opinions(ruling: Ruling, case: Case) -> Ruling:
    """Each is added to the model's score by itself, since a filter ahead asks the same lists."""
    letter = case.letter
    if opinion := letter.upstream:
        name = upstream.NAMES[letter.settings.upstream or ""]
        fact = f"The filter ahead, {name}, {'flagged' if opinion.flagged else 'suspected'} it"
        ruling = _with_opinion(ruling, case, opinion, fact)
    if opinion := letter.listed:
        zone, what = min(letter.authentication.listings)
        named = "the host that sent it" if what == "client" else "a domain that it links to"
        fact = f"The DNS list {zone} names {named}"
        ruling = _with_opinion(ruling, case, opinion, fact, upstream.DNS_LIST_RULE)
    return ruling


def _with_opinion(
    ruling: Ruling, case: Case, opinion: Opinion, fact: str, rule: str = ""
) -> Ruling:
    if ruling.verdict.is_spam:
        return ruling
    if not (verdict := upstream.combined(ruling.verdict, opinion)):
        outweighed = f"{fact}, but it is too much like the mail that you keep."
        return ruling.noting(outweighed) if opinion.flagged else ruling
    if case.past.rescued and case.is_impostor:
        ruling = ruling.noting(IMPOSTOR)
    elif case.past.rescued:
        return ruling.noting(f"{fact}, but that was passed over: you rescued this sender's mail.")
    verdict = replace(verdict, rule=rule or verdict.rule)
    if upstream.flag_stands(ruling.verdict, opinion):
        return ruling.overruled(verdict, f"{fact}, and it is not clearly like mail that you keep.")
    return ruling.overruled(verdict, f"{fact}, and with mailnb's own score that makes it spam.")
