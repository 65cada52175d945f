"""The Functions host's entry point."""

from drumbeat.azure import function_app
from functions import jobs

app = function_app(jobs)
