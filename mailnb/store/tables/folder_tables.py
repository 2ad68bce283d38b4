"""What sync remembers of each account between passes. `account` tells one user's apart."""

from mailnb.store.tables.table import Table

# How far each folder has been read. `revision` is new at each write, so that of two processes
# that read the same state only one can act on it.
SYNC_ACCOUNTS = Table(
    "sync_accounts",
    {"owner": str, "account": str, "revision": int, "data": bytes},
    key=("owner", "account"),
    large_rows=True,
)

# Where each message was last seen. A row for each would cost several times its content.
SYNC_PAGES = Table(
    "sync_pages",
    {"owner": str, "account": str, "page": int, "data": bytes},
    key=("owner", "account", "page"),
    large_rows=True,
)

SYNC_STATUS = Table(
    "sync_status",
    {"owner": str, "account": str, "synced_at": float, "failed_at": float, "error": str},
    key=("owner", "account"),
    exported=False,
)

# A lease lasts as long as its host's row in sync_hosts, so one write renews all of a host's.
SYNC_LEASES = Table(
    "sync_leases",
    {"owner": str, "account": str, "host": str},
    key=("owner", "account"),
    exported=False,
)

# The owner is the site. Hosts in one `pool` have the same list of accounts.
SYNC_HOSTS = Table(
    "sync_hosts",
    {"owner": str, "host": str, "pool": str, "expires_at": float},
    key=("owner", "host"),
    exported=False,
)

FOLDER_TABLES = (SYNC_ACCOUNTS, SYNC_PAGES, SYNC_STATUS, SYNC_LEASES, SYNC_HOSTS)
