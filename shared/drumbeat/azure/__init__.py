"""An app's jobs as Azure Functions."""

from drumbeat.azure.triggers import blueprint, function_app

__all__ = ["blueprint", "function_app"]
