"""A local stand-in for the Azure Functions host, and the storage emulator beside it."""
