"""Keeping passwords and tokens out of messages, tags and logs."""

import re

# Up to the last "@" of the word, as people leave "@", "/" and "#" unescaped in passwords.
_USER_AND_PASSWORD = re.compile(r"(?<=://)(?:[^\s/:]*:\S*|[^\s/]+)@")
_SECRET_SETTING = re.compile(r"(?i)((?:password|pwd|token|secret|signature)=)[^\s&;]+")


def redact(text: str) -> str:
    """Return `text` without the credentials of any URI in it."""
    return _SECRET_SETTING.sub(r"\1***", _USER_AND_PASSWORD.sub("", text))
