"""The systems that Drumbeat is measured against. Each runs the job in `benchmarks.rig.tally`."""
