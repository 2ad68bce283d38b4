"""Sync's threads share a few SpamFilters, and so a few connections to the database."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from mailnb.spamfilter import SpamFilter

# Lends one for a moment. Nothing may hold it while waiting for a mail server.
Borrow = Callable[[], AbstractContextManager[SpamFilter]]
