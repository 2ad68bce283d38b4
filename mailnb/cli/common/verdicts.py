"""How `score` and `explain` give verdicts as JSON."""

import msgspec

from mailnb.cli.common.output import print_json
from mailnb.cli.common.tally import Tally
from mailnb.verdict import Verdict


def verdict_as_json(name: str, verdict: Verdict) -> dict[str, object]:
    fields = msgspec.to_builtins(verdict)
    return {"name": name, "verdict": verdict.name, "is_spam": verdict.is_spam, **fields}


def print_verdicts_as_json(tally: Tally, messages: list[dict[str, object]]) -> None:
    print_json({"user": tally.user, "db": tally.db, "messages": messages, **tally.skips_as_json()})
