"""How `score` and `explain` give verdicts as JSON."""

from dataclasses import asdict

from mailnb.cli.common.output import print_json
from mailnb.cli.common.tally import Tally
from mailnb.verdict import Verdict


def verdict_as_json(name: str, verdict: Verdict) -> dict[str, object]:
    return {"name": name, "verdict": verdict.name, "is_spam": verdict.is_spam, **asdict(verdict)}


def print_verdicts_as_json(tally: Tally, messages: list[dict[str, object]]) -> None:
    print_json({"user": tally.user, "db": tally.db, "messages": messages, **tally.skips_as_json()})
