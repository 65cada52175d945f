"""An example application, one scenario a module. It works on generated data and calls no outside service."""

from functions import packets, prices, reminders, rooms, sites
from functions.app import jobs

__all__ = ["jobs", "packets", "prices", "reminders", "rooms", "sites"]
