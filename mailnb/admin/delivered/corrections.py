"""Teaches a delivered message, moves it or puts it back, for the page and for the administrator.

All copies of the message are moved together. A mailbox that cannot be read is a MailboxError.
"""

import time
from contextlib import nullcontext, suppress
from typing import NamedTuple

from mailnb.admin import notices
from mailnb.admin.delivered.mail_log import Decision, Found
from mailnb.admin.finder import Finder, GoneError, OpenMailbox, Sought
from mailnb.admin.history import Selection, latest
from mailnb.admin.undo import Undo
from mailnb.feedback.moving.own_moves import move_unlearned
from mailnb.feedback.rules import TEACHINGS
from mailnb.learning.lesson import Lesson
from mailnb.mailboxes.locate import Located, inbox_of, junk_folder, junk_or_new, locate
from mailnb.mailboxes.mailbox import Folder, MailboxError
from mailnb.mailboxes.roles import Role
from mailnb.store.tables.delivered import places
from mailnb.store.tables.delivered.places import Mover
from mailnb.store.tables.ledger import Ledger
from mailnb.verdict import Label, Verdict

SOURCE = "page"
# The sources of the labels that a person gave on purpose, and who made the move that went with it.
CORRECTIONS: dict[str, Mover] = {each.source: "user" for each in TEACHINGS.values() if each.strong}
CORRECTIONS[SOURCE] = "page"
# How long a message that was sent again by SMTP is given to come through the server's queue.
QUEUE_SECONDS, LOOK_AGAIN_SECONDS = 5, 0.25


class Corrected(NamedTuple):
    # The label's position in the history, or 0 if the message had that label already.
    position: int
    moved: bool
    # The label was learned, but this kept the message from being moved.
    failure: MailboxError | None
    # What the same message would get if it came again.
    verdict: Verdict


class Mailboxes(Finder):
    """One user's mailboxes, in which a message can be found, labelled and moved."""

    _queue_seconds = QUEUE_SECONDS

    def correct(self, sought: Sought, label: Label) -> Corrected:
        """The label comes first, so that no filter moves the message back."""
        spam_filter, (held, copies) = self._filter, self.find(sought)
        user, raw, folder = held.account.user, copies[0].raw, copies[0].folder.name
        lesson = Lesson.of(raw, label, source=SOURCE, folder=folder, trust=spam_filter.trust(user))
        before = Ledger(spam_filter.db, user).entry(lesson.identity)
        spam_filter.learn_many(user, [lesson])
        after = Ledger(spam_filter.db, user).entry(lesson.identity)
        changed = after and (not before or before.position != after.position)
        moved, failure = False, None
        try:
            moved = (
                self._rescue(held, copies, sought)
                if label == "ham"
                else self._junk(held, copies, "page")
            )
        except MailboxError as error:
            failure = error
        position = after.position if after and changed else 0
        return Corrected(position, moved, failure, spam_filter.score(user, raw))

    def undo(self, user: str, position: int, found: Found | None) -> tuple[bool, bool]:
        """Takes back this label, if any, and the move that went with it. Says which it did.

        If the mailbox cannot be reached, nothing is changed.
        """
        selection = Selection(user, position=position)
        undoing = Undo(self._filter, selection)
        mover = self._mover_of(selection, found) if position else "page"
        moved = False
        if found and mover and (not found.moves or found.moves[-1].mover == mover):
            with suppress(GoneError):
                moved = self.put_back(found)
        undoing.run()
        return bool(undoing.changes), moved

    def sweep(self, decision: Decision) -> bool:
        """Into Junk, without a label. False if it was there already."""
        return self._junk(*self.find(Sought.of(decision)), "sweep")

    def put_back(self, found: Found) -> bool:
        """Reverses the latest move, for the copies that are still where it took them."""
        held, copies = self.find(Sought.of(found.decision))
        inbox, junk = inbox_of(held.folders), junk_folder(held.folders, self._filter.settings.sync)
        by_name = {folder.name: folder for folder in held.folders}
        if last := found.moves[-1] if found.moves else None:
            together = [move for move in found.moves if move.at == last.at]
            usual = inbox if last.place == "junk" else junk
            origins = [by_name.get(m.source, usual) for m in together for _ in range(m.copies)]
            copies = [copy for copy in copies if copy.folder.name == last.folder]
        else:  # it was put in Junk on arrival, or was moved before sync first saw it
            to_inbox = found.is_swept or found.label == "spam"
            origins = [inbox if to_inbox else junk] * len(copies)
            copies = [copy for copy in copies if (copy.folder.role is Role.JUNK) == to_inbox]
        for copy, origin in zip(copies, origins, strict=False):
            self._move(held, [copy], origin, "undo")
        if copies:
            self.find(Sought.of(found.decision))  # others may have stayed
        return bool(copies)

    def _mover_of(self, selection: Selection, found: Found | None) -> Mover | None:
        """Who moved the message for this label. None if that is over, or nobody did."""
        assert selection.user
        entry = found and Ledger(self._filter.db, selection.user).entry(found.decision.identity)
        for event in latest(self._filter, selection, 1):
            if found and entry and entry.position == event.position and not event.undone:
                mover = CORRECTIONS.get(event.source)
                return mover if found.moves or mover == "user" else None
        return None

    def _junk(self, held: OpenMailbox, copies: list[Located], mover: Mover) -> bool:
        if outside := [copy for copy in copies if copy.folder.role is Role.ORDINARY]:
            junk = junk_or_new(held.mailbox, held.folders, self._filter.settings.sync)
            if junk not in held.folders:
                held.folders.append(junk)
            self._move(held, outside, junk, mover)
        return bool(outside)

    def _rescue(self, held: OpenMailbox, copies: list[Located], sought: Sought) -> bool:
        """Move the copies in Junk to the inbox, or those in Trash if there are no others."""
        trashed = all(copy.folder.role is Role.TRASH for copy in copies)
        if not (lost := copies if trashed else [c for c in copies if c.folder.role is Role.JUNK]):
            return False
        read_here = places.is_read_here(self._filter.db, held.account.user)
        self._move(held, lost, inbox_of(held.folders), "page")
        if not read_here and (route := notices.route_to(self._filter, held.account)):
            self._send_again(held, sought, route, lost[0].folder)
        return True

    def _send_again(
        self, held: OpenMailbox, sought: Sought, route: notices.NoticeRoute, source: Folder
    ) -> None:
        """Deliver it anew, for someone whose mail may be forwarded, and who never sees this inbox.

        If that fails it goes back to `source`, or the next try would find nothing to rescue.
        """
        inbox = inbox_of(held.folders)

        def in_inbox(delivered_at: float) -> list[Located]:
            return locate(held.mailbox, [inbox], sought.identity, sought.message_id, delivered_at)

        if moved := in_inbox(sought.at):
            try:
                notices.send_again(self._filter.settings, route, moved[0].raw)
            except MailboxError:
                self._move(held, moved, source, "undo")
                raise
            keys = [copy.key for copy in moved]
            deadline = time.monotonic() + self._queue_seconds * route.queues
            # The old copy goes only once the new one has been seen here.
            while all(copy.key in keys for copy in in_inbox(time.time())):
                if time.monotonic() >= deadline:
                    self._queue_seconds = 0  # their mail goes elsewhere, so wait for no more
                    return
                time.sleep(LOOK_AGAIN_SECONDS)
            held.mailbox.discard(inbox, moved[0].cursor, keys)

    def _move(self, held: OpenMailbox, copies: list[Located], target: Folder, mover: Mover) -> None:
        at = time.time()  # by which an undo knows the moves that were made together
        for source in dict.fromkeys(copy.folder for copy in copies):
            there = [copy for copy in copies if copy.folder == source]
            move_unlearned(
                held.account,
                lambda: nullcontext(self._filter),
                held.mailbox,
                source=source,
                cursor=there[0].cursor,
                keys=[copy.key for copy in there],
                target=target,
                mover=mover,
                at=at,
            )
