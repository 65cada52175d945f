"""The job engine: spans, their transitions, and the tick. It knows storage only through the ports."""
