"""A new Function App, made from the files that Drumbeat's own repository deploys."""

from drumbeat.scaffold.project import create

__all__ = ["create"]
