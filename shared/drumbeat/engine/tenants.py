"""Jobs of different tenants may share a span. Each then names its own, and they part only where that matters."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from drumbeat.engine.span import Context, Head, Item, Piece

_NO_CONTEXT = Context()


def _naming_their_tenant(piece: Piece) -> list[Item]:
    if (tenant := piece.head.tenant) is None:
        return piece.items
    return [replace(item, context=replace(item.context or _NO_CONTEXT, tenant=tenant)) for item in piece.items]


def joined(pieces: Sequence[Piece]) -> Piece:
    """All their jobs, on the terms of the first."""
    head, _, send = pieces[0]
    if len(pieces) == 1:
        return pieces[0]
    if all(piece.head.tenant == head.tenant and not piece.head.mixed for piece in pieces):
        items = [item for piece in pieces for item in piece.items]
    else:
        head = replace(head, tenant=None, mixed=True)
        items = [item for piece in pieces for item in _naming_their_tenant(piece)]
    return Piece(head, sorted(items, key=lambda item: item.position), send)


def pooled(pieces: Iterable[Piece]) -> list[Piece]:
    """Those that differ only in their tenant, joined."""
    alike: dict[Head, list[Piece]] = {}
    for piece in pieces:
        alike.setdefault(replace(piece.head, tenant=None), []).append(piece)
    return [joined(group) for group in alike.values()]
