"""The app that the commands are tried on."""

import os
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from pydantic import SecretStr

from drumbeat import App, Permanent

jobs = App("shop", queues=["mail"])


@dataclass
class Stock:
    count: int
    note: str = ""


stock = jobs.results("Stock", Stock)


@jobs.job
def echo(text: str) -> str:
    return text


@jobs.job
def fail(text: str) -> None:
    if not os.environ.get("SHOP_MENDED"):
        raise Permanent(text)


@jobs.job
def order(
    order_id: int,
    customer: str,
    price: Decimal,
    day: date | None = None,
    gift: bool = False,
    size: Literal["small", "large"] = "small",
) -> None: ...


@jobs.job
def exact(number: int, amount: Decimal, ref: UUID, at: datetime, tags: list[str], extra: Any = None) -> int:
    return number


@jobs.job
def sign_in(user: str, password: SecretStr) -> None: ...


@jobs.job
def anything(**values: str) -> None: ...


@jobs.job(unique=True)
def refresh(room: int) -> None: ...


@jobs.job(cron="0 7 * * *", tz="Europe/Paris")
def report() -> None: ...
