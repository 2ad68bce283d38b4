from testbed.faults import run


def test_no_mail_is_lost_to_any_of_the_five_faults():
    checks = run(messages=300, batch=60, seed=1)
    assert [claim for claim, holds in checks.items() if not holds] == []
