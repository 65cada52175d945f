"""What the Functions host demands of an app, and the Python worker does not check."""

import re


def check_host_rules(functions):
    """`functions` holds each function's name and its bindings."""
    assert len({name.lower() for name, _ in functions}) == len(functions)
    routes = [binding["route"].lower() for _, bindings in functions for binding in bindings if "route" in binding]
    assert len(set(routes)) == len(routes)
    for name, bindings in functions:
        assert re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,127}", name)
        assert name.lower() != "host"
        for binding in bindings:
            assert re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,127}|\$return", binding["name"])
            if binding["type"] == "queueTrigger":
                assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", binding["queueName"])
                assert 3 <= len(binding["queueName"]) <= 63 - len("-poison")
            if binding["type"] == "httpTrigger":
                assert not binding["route"].lower().startswith(("admin", "runtime", "/"))
