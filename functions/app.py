"""The example's app. Each scenario declares its jobs on it."""

from drumbeat import App

jobs = App("example")
