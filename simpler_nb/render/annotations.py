"""Results in the formats that CI systems show beside the code: SARIF 2.1.0, and GitHub's workflow commands."""

import hashlib
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from simpler_nb.analysis.rules.registry import RULES
from simpler_nb.render.json_result import Json

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_COMMANDS = {"error": "error", "warning": "warning", "note": "notice"}


class Annotation(NamedTuple):
    """One thing to show about the case `name` of the program at `path`.

    `kind` is a rule's name. It is empty if this is about the check itself, such as a program that could not be opened.
    """

    path: str
    name: str
    kind: str
    severity: str
    text: str
    locations: list[Json]
    key: str = ""


def annotations_of(path: str, name: str, result: Json) -> Iterator[Annotation]:
    """Yield what there is to show of the JSON result of `check` or `compare` for one case."""
    for group in result.get("groups", ()):
        first = group["findings"][0]
        yield Annotation(path, name, first["kind"], group["severity"], first["text"], first["locations"], group["key"])
    if first := result.get("first"):
        yield Annotation(path, name, "wrong_output", "error", first["text"], first["locations"], "wrong_output")
    elif result.get("status") == "mismatch":
        yield Annotation(path, name, "wrong_output", "error", " ".join(result["failed"]), [], "wrong_output")
    if problem := result.get("error") or result.get("stopped"):
        yield Annotation(path, name, "", "error", problem, [])
    if reason := result.get("left_out"):
        yield Annotation(path, name, "", "note", f"Left out: {reason}", [])
    if unchecked := result.get("unchecked"):
        yield Annotation(path, name, "", "note", f"Not checked: {' '.join(unchecked)}", [])


def sarif(annotations: Iterable[Annotation]) -> Json:
    """Return a SARIF log. A finding that several cases have at the same place is one result."""
    merged = _merged(annotations)
    findings, others = [each for each in merged if each.kind], [each for each in merged if not each.kind]
    rules = [_rule(kind) for kind in sorted({finding.kind for finding in findings})]
    invocation = {
        "executionSuccessful": not any(each.severity == "error" for each in others),
        "toolExecutionNotifications": [_common(each) for each in others],
    }
    tool = {"driver": {"name": "simpler-nb", "version": version("simpler-nb"), "rules": rules}}
    run = {"tool": tool, "invocations": [invocation], "results": [_result(finding) for finding in findings]}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def github_lines(annotations: Iterable[Annotation]) -> Iterator[str]:
    """Yield a workflow command for each annotation."""
    for each in _merged(annotations):
        place = _places(each)[0]
        properties = {"file": place["file"], "line": place["line"], "title": each.key or "simpler-nb"}
        given = (f"{name}={_escaped(str(value), ':,')}" for name, value in properties.items() if value)
        yield f"::{_COMMANDS[each.severity]} {','.join(given)}::{_escaped(_text(each))}"


def _merged(annotations: Iterable[Annotation]) -> list[Annotation]:
    alike: dict[object, list[Annotation]] = {}
    for each in annotations:
        place = _places(each)[0]
        alike.setdefault((place["file"], place["line"], each.severity, each.key or each.text), []).append(each)
    return [same[0]._replace(name=", ".join(filter(None, (each.name for each in same)))) for same in alike.values()]


def _places(annotation: Annotation) -> list[Json]:
    """Return the locations, or else the program's own file with no line."""
    return annotation.locations or [{"file": annotation.path, "line": 0, "message": ""}]


def _text(annotation: Annotation) -> str:
    return f"{annotation.text}\nIn {annotation.name}." if annotation.name else annotation.text


def _rule(kind: str) -> Json:
    summary, _, rest = (RULES[kind].__doc__ or "").partition("\n\n")
    return {
        "id": kind,
        "shortDescription": {"text": " ".join(summary.split())},
        "fullDescription": {"text": " ".join(rest.split())},
        "help": {"text": f"Run `simpler-nb explain {kind}` for an example and its fix."},
        "defaultConfiguration": {"level": RULES[kind].usual_severity},
    }


def _common(annotation: Annotation) -> Json:
    location = _location(_places(annotation)[0])
    return {"level": annotation.severity, "message": {"text": _text(annotation)}, "locations": [location]}


def _result(finding: Annotation) -> Json:
    related = [{"id": number, **_location(place)} for number, place in enumerate(finding.locations[1:], 1)]
    fingerprint = hashlib.sha256(f"{finding.path}\0{finding.key}".encode(errors="replace")).hexdigest()[:32]
    extras = {"relatedLocations": related, "partialFingerprints": {"key/v1": fingerprint}}
    return {"ruleId": finding.kind, **_common(finding), **extras, "properties": {"key": finding.key}}


def _location(place: Json) -> Json:
    file = Path(place["file"])
    uri = file.as_uri() if file.is_absolute() else quote(file.as_posix(), errors="surrogateescape")
    physical = {"artifactLocation": {"uri": uri}, "region": {"startLine": place["line"] or 1}}
    return {"physicalLocation": physical} | ({"message": {"text": place["message"]}} if place["message"] else {})


def _escaped(text: str, also: str = "") -> str:
    for letter in f"%\r\n{also}":
        text = text.replace(letter, f"%{ord(letter):02X}")
    return text
