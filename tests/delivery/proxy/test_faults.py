from testbed.faults import run


def test_no_mail_and_no_strong_label_is_lost_to_any_fault():
    checks = run(messages=280, batch=40, seed=1)
    assert [claim for claim, holds in checks.items() if not holds] == []
