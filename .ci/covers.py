"""Finds what a contract has and our OpenAPI lacks. Usage: covers.py CONTRACT.yaml OURS.yaml"""

import sys
from functools import reduce
from operator import getitem
from pathlib import Path

from ruamel.yaml import YAML


def load(text):
    return YAML(typ="safe").load(text)


def operations(spec):
    return {
        f"{method.upper()} {path}": operation
        for path, item in spec["paths"].items()
        for method, operation in item.items()
    }


def resolved(spec, node):
    while "$ref" in node:
        node = reduce(getitem, node["$ref"].split("/")[1:], spec)
    return node


def fields(spec, schema, place):
    """The place of every field, at any depth."""
    schema = resolved(spec, schema)
    for keyword in ("allOf", "anyOf", "oneOf"):
        for part in schema.get(keyword, ()):
            yield from fields(spec, part, place)
    for name, field in schema.get("properties", {}).items():
        yield f"{place}.{name}"
        yield from fields(spec, field, f"{place}.{name}")
    if "items" in schema:
        yield from fields(spec, schema["items"], f"{place}[]")


def promises(spec):
    """A line for each operation, parameter, body and field."""
    for name, operation in operations(spec).items():
        yield name
        for parameter in operation.get("parameters", ()):
            parameter = resolved(spec, parameter)
            yield f"{name}: {parameter['in']} parameter {parameter['name']}"
        bodies = {f"response {status}": body for status, body in operation["responses"].items()}
        if "requestBody" in operation:
            bodies["request"] = operation["requestBody"]
        for role, body in bodies.items():
            yield f"{name}: {role}"
            for media_type, content in resolved(spec, body).get("content", {}).items():
                yield f"{name}: {role} {media_type}"
                yield from fields(spec, content["schema"], f"{name}: {role} {media_type} $")


def gaps(contract, ours):
    return sorted(set(promises(contract)) - set(promises(ours)))


if __name__ == "__main__":
    sys.exit("\n".join(gaps(*(load(Path(name).read_text()) for name in sys.argv[1:]))) or 0)
