"""Reads what the Dockerfiles and the Compose file say, so that tests run exactly that."""

import json
import re
from pathlib import Path

import yaml

DOCKER = Path(__file__).parents[2] / "docker"


def instructions(image, keyword):
    text = (DOCKER / f"{image}.Dockerfile").read_text()
    return re.findall(rf"^{keyword} (.*)$", text, re.MULTILINE)


def exec_form(image, keyword):
    line = instructions(image, keyword)[-1]
    return json.loads(line[line.index("[") :])


class Stack:
    """The Compose services, with their hosts, ports and paths replaced by those in `places`."""

    def __init__(self, variables, places):
        self._services = yaml.safe_load((DOCKER / "compose.yaml").read_text())["services"]
        self._variables = variables
        self._places = places

    def command(self, service, arguments=None):
        arguments = arguments or self._services[service]["command"]
        return [self._local(word) for word in exec_form(service, "ENTRYPOINT") + arguments]

    def health_check(self, service):
        return [self._local(word) for word in exec_form(service, "HEALTHCHECK")]

    def environment(self, service):
        built = "build" in self._services[service]
        baked = dict(line.split("=") for line in instructions(service, "ENV")) if built else {}
        given = self._services[service]["environment"]
        return baked | {name: self._local(value) for name, value in given.items()}

    def _local(self, text):
        for place, replacement in self._places.items():
            text = re.sub(place, str(replacement), text)
        return re.sub(r"\$\{(\w+):[-?][^}]*\}", lambda match: self._variables[match[1]], text)
