"""The Functions host's entry point."""

from functions import jobs

from drumbeat.azure import function_app

app = function_app(jobs)
