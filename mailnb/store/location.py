"""Tells a database's URL from a file's path."""

import re

URL = re.compile(r"postgres(?:ql)?://(?:([^:@/?]*)(?::[^@/?]*)?@)?([^@?]*)(?:\?[^@]*)?")
_NOT_A_PATH = re.compile(r"^[\w+.-]+://|^postgres(ql)?:|(^|\s)(host|dbname|password)\s*=")


def is_url(location: str) -> bool:
    return bool(_NOT_A_PATH.search(location))


def name_of(location: str) -> str:
    """What may be shown of a location, even of a URL too malformed to find the password in."""
    if not is_url(location):
        return location
    if url := URL.fullmatch(location):
        return f"postgresql://{url[1]}@{url[2]}" if url[1] else f"postgresql://{url[2]}"
    return "the database URL"
