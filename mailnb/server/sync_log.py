"""Says in the server's log what each pass of sync did."""

from contextlib import suppress

from mailnb.admin.whose_model import learning_warnings
from mailnb.delivery.log import log
from mailnb.errors import StoreError
from mailnb.feedback.borrow import Borrow
from mailnb.feedback.report import Report
from mailnb.learning.tally import Outcomes
from mailnb.printable import printable
from mailnb.settings.location import name_of


def log_pass(db: str, borrow: Borrow, report: Report) -> None:
    if not report.worth_telling:
        return
    if report.taught or report.skipped:
        counts = report.counted(Outcomes(report.account.user, name_of(db)))
        why = "".join(f"; {count} skipped, {reason}" for reason, count in counts.skipped.items())
        log.info(
            "sync: %(user)s in %(db)s: %(new)d new, %(relabelled)d relabelled, "
            "%(known)d already known, %(skipped)d skipped%(why)s",
            counts.as_json() | {"why": why},
        )
    for line in report.filter_lines():
        log.info("sync: %s", line)
    if report.outcomes and not report.backlog:
        with suppress(StoreError), borrow() as spam:
            for warning in learning_warnings(spam, report.account.user):
                log.warning("warning: %s", printable(warning, 2000))
    for warning in report.warnings:
        log.warning("warning: %s", printable(warning, 2000))
    for line in report.error_lines():
        log.error("error: sync of %s", line)
