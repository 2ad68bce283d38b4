"""A message that alice sent to Sam, and what may come back."""

from testbed.mail import ALICE, message, spam

SAM = "sam@example.com"
SENT_ID = "<invoice.17@example.org>"
OUTSIDE = b"Received: from out (out.example.net [192.0.2.9])\r\n\tby mx with ESMTPS id 7\r\n"


def sent(**headers):
    usual = {"from_": ALICE, "to": SAM, "subject": "Invoice 17", "Message_ID": SENT_ID}
    return message("Here is the invoice.", **usual | headers)


def reply(body="Paid today, thanks.", **headers):
    usual = {"from_": f"Sam <{SAM}>", "subject": "Re: Invoice 17", "In_Reply_To": SENT_ID}
    return message(body, **usual | headers)


def spammy_reply(number=0, sender=SAM):
    """All but its From and In-Reply-To is clear-cut spam."""
    lines = [line for line in spam(number).split(b"\r\n") if not line.startswith(b"From:")]
    return f"From: {sender}\r\nIn-Reply-To: {SENT_ID}\r\n".encode() + b"\r\n".join(lines)


def bounce(returned=None, *, kind="message/rfc822", route=OUTSIDE):
    report = f"--b\r\n\r\n<{SAM}>: 550 5.1.1 no such user\r\n--b\r\nContent-Type: {kind}\r\n\r\n"
    body = report.encode() + (returned or sent()) + b"--b--\r\n"
    return route + message(
        body,
        from_="Mail Delivery System <MAILER-DAEMON@example.com>",
        subject="Undelivered Mail Returned to Sender",
        Content_Type="multipart/report; report-type=delivery-status; boundary=b",
    )
