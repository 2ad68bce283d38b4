"""Reads the headers of what has come into Sent, so that replies to it are known.

The cursors are saved after what was read, so a crash only has it noted twice.
"""

from collections.abc import Sequence

from mailnb.feedback.records import Borrow, State
from mailnb.mail.headers import read_fields
from mailnb.mailboxes.mailbox import Folder, FolderError, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.rulings.sent import facts_in

# Of one folder in one pass, the latest.
MAX_MESSAGES = 3000


def read_sent(
    mailbox: Mailbox, folders: Sequence[Folder], state: State, user: str, borrow: Borrow
) -> list[str]:
    """Moves `state.sent` on. Gives what went wrong: such a folder is tried again next time."""
    sent = {folder.name: folder for folder in folders if folder.role is Role.SENT}
    state.sent = {name: cursor for name, cursor in state.sent.items() if name in sent}
    problems = []
    for name, folder in sent.items():
        try:
            if (cursor := state.sent.get(name)) and mailbox.unchanged(folder, cursor):
                continue
            scan = mailbox.scan(folder, cursor, {}, MAX_MESSAGES)
            with borrow() as spam:
                delimiters = spam.settings.recipient_delimiter
            glimpses = mailbox.glimpse(folder, list(scan.flags))
            facts = facts_in((read_fields(each.header) for each in glimpses), delimiters)
        except FolderError as error:
            problems.append(str(error))
            continue
        with borrow() as spam:
            spam.rulings.note_facts(user, facts)
        state.sent[name] = scan.cursor
    return problems
