"""Text from users' code, made fit to store."""


def clipped(text: str, most: int) -> str:
    """Storable, with the middle cut out if it is too long."""
    data = (text if len(text) <= 2 * most else text[:most] + text[-most:]).encode(errors="backslashreplace")
    if len(data) > most:
        data = data[: most // 2] + b" [...] " + data[-most // 2 :]
    return data.decode(errors="ignore")


def describe(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "(Its text could not be made.)"
