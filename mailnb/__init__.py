"""A personal Naive Bayes spam filter for every mailbox."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mailnb import settings as settings
    from mailnb.bayes import NaiveBayes
    from mailnb.errors import MailnbError
    from mailnb.spamfilter import SpamFilter
    from mailnb.verdict import Verdict

__all__ = ["MailnbError", "NaiveBayes", "SpamFilter", "Verdict"]

_MODULES = {
    "MailnbError": "errors",
    "NaiveBayes": "bayes",
    "SpamFilter": "spamfilter",
    "Verdict": "verdict",
}


def __getattr__(name: str) -> object:
    # Loaded on first use, so that a process which never scores does not pay for numpy.
    if name == "settings":
        return import_module("mailnb.settings")
    if name not in _MODULES:
        raise AttributeError(f"module 'mailnb' has no attribute {name!r}")
    return getattr(import_module(f"mailnb.{_MODULES[name]}"), name)
