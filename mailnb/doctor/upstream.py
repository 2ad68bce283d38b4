"""Looks for the headers of a filter ahead, whose verdict mailnb would otherwise silence."""

from collections.abc import Iterator, Sequence

from mailnb.doctor.findings import Finding, Status
from mailnb.mail.upstream import opinion_in
from mailnb.mailboxes.mailbox import Folder, Mailbox
from mailnb.mailboxes.roles import Role
from mailnb.settings import Settings

MESSAGES_READ = 20
MAX_BYTES = 256 << 10
FEWEST = 3


def check_upstream(
    settings: Settings, mailbox: Mailbox, folders: Sequence[Folder]
) -> Iterator[Finding]:
    if settings.upstream:
        return
    marked = []
    for folder in folders:
        if folder.is_inbox or folder.role is Role.JUNK:
            latest = mailbox.latest(folder, MESSAGES_READ)
            keys = [each.key for each in latest if each.size <= MAX_BYTES]
            marked += [opinion_in(raw) is not None for _, raw in mailbox.fetch(folder, keys)]
    if sum(marked) >= FEWEST and 2 * sum(marked) > len(marked):
        text = (
            f"{sum(marked)} of the latest {len(marked)} messages bear another filter's headers, "
            'and its verdict counts for nothing. If it still runs, set `upstream = "rspamd"` or '
            '`upstream = "spamassassin"`.'
        )
        yield Finding("upstream", Status.WARNING, text)
