"""The ports over a real storage account, or Azurite."""

from drumbeat.storage.azure.storage import AzureStorage, open_storage

__all__ = ["AzureStorage", "open_storage"]
