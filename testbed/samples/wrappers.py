"""Mail inside other mail, as SpamAssassin and people who report spam wrap it."""


def mixed(header, *parts):
    mark = b"w%d" % sum(map(len, parts))
    body = b"".join(b"--%s\r\n%s\r\n" % (mark, part) for part in (b"\r\nA note.", *parts))
    kind = b"Content-Type: multipart/mixed; boundary=%s\r\n\r\n" % mark
    return header + kind + body + b"--%s--\r\n" % mark


def report(raw, kind=b"message/rfc822"):
    header = b"Received: from localhost by mx.example.org\r\n\twith SpamAssassin; today\r\n"
    return mixed(header, b"Content-Type: %s; x-spam-type=original\r\n\r\n%s" % (kind, raw))


def forward(*messages, to=b"spam@example.org", part=b"Content-Type: message/rfc822"):
    header = b"From: bob@example.org\r\nTo: %s\r\nSubject: Fwd: look\r\n" % to
    return mixed(header, *(b"%s\r\n\r\n%s" % (part, raw) for raw in messages))
