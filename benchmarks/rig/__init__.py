"""What the scenarios share: servers, workers, the record of runs, and figures."""
