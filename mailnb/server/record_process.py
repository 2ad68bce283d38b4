"""The process that writes the record for `mailnb serve`, and counts it for the metrics."""

import os
from typing import Any

from mailnb.admin.delivered.report import report
from mailnb.delivery.decision import Decision, LeftOutError, expire_related, keep, kept_since
from mailnb.delivery.workers.jobs import Batch, Worker
from mailnb.store.database import Database
from mailnb.store.factory import connect
from mailnb.store.tables.delivered import record


class RecordWriter(Worker):
    _opened: Database | None = None
    _expired_before = 0.0

    def do(self, kind: str, batch: Batch) -> list[object]:
        return [self._do(kind, argument) for argument, _ in batch]

    def _do(self, job: str, argument: Any) -> object:
        if job == "configure":
            return None
        db = self._opened = self._opened or connect(self.db, create=False)
        if job == "write":
            try:
                keep(db, self.settings, list(map(Decision._make, argument)))
            except LeftOutError as error:
                return error.count, str(error)
        elif job == "tidy":
            if (since := kept_since(self.settings)) != self._expired_before:
                expire_related(db, since)
                self._expired_before = since
            return record.expire(db, max(since, record.overflow(db)))
        elif job == "count":
            total = report(db, self.settings).total
            return total.missed, total.rescued
        return None

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            opened.close()


if __name__ == "__main__":
    os.nice(5)  # scoring comes first
    RecordWriter().serve()
