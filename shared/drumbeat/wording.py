"""Phrases that the CLI and the dashboard share."""


def counted(count: int, noun: str = "job") -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def clipped(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
