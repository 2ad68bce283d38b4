"""Bytes on the wire, to and from values. Nothing here scores or relays."""
