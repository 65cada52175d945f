"""The example's app. Each scenario declares its jobs on it."""

from drumbeat import App, Window

jobs = App("example", windows={"mail": Window(20, per=1)})
