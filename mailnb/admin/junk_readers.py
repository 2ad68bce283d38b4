"""Who is known to look in Junk, and so who needs a digest of it.

Someone who fetches mail by POP3, or has it forwarded, has a Junk folder and never sees it.
"""

from mailnb.feedback.tracker import DamagedStateError, decode_state
from mailnb.settings.web import Digest
from mailnb.store.database import Database
from mailnb.store.tables.delivered import sums


def junk_seen_at(db: Database, user: str) -> float | None:
    """When they last read a message in Junk, or moved one in or out with their mail program.

    It is 0 if they never have, and None until sync has read their folders.
    """
    try:
        states = [decode_state(data) for data in sums.sync_states(db, user)]
    except DamagedStateError:  # which doctor reports, and sync mends
        return None
    if not states or any(state.unfinished or not state.started_at for state in states):
        return None
    return max(at or 0.0 for state in states for at in (state.junk_opened_at, state.last_move_at))


def digest_for(choice: Digest, seen_at: float | None) -> Digest:
    """Turn "auto" into "daily" or "off". `seen_at` is what `junk_seen_at` gives."""
    if choice != "auto":
        return choice
    return "daily" if seen_at == 0 else "off"
