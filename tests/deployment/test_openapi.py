"""The running server against its own description."""

import pytest
import schemathesis
from hypothesis import given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from support.cluster import TOKEN

HEADERS = {"Authorization": f"Bearer {TOKEN}"}
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("submits", [False, True])
def test_every_answer_is_as_described_and_none_is_a_5xx(own, mode, submits):
    """Random jobs go to a cluster without workers, so that none of their commands is ever run."""
    own.start(workers=0 if submits else 1)
    if not submits:
        own.client.create_table("existing").put("0", {"a": b"bytes"})
        own.client.create_topic("existing").append([b"bytes"])
    schema = schemathesis.openapi.from_url(f"{own.url}/openapi.json", headers=HEADERS)
    operations = [found.ok() for found in schema.get_all_operations()]
    chosen = [each for each in operations if (each.label == "POST /v1/jobs") == submits]

    def check(case):
        if "wait" in (case.query or {}):
            case.query["wait" if "topics" in case.path else "timeout"] = 0
        if "/{name}/" in case.path and "workers" not in case.path:  # Or all would be 404s.
            case.path_parameters["name"] = "existing"
        case.call_and_validate(headers=HEADERS, checks=CHECKS)

    assert len(operations) > 20 and chosen
    for operation in chosen:
        strategy = operation.as_strategy(generation_mode=mode)
        has_input = operation.query or operation.body or operation.headers
        if has_input or mode == schemathesis.GenerationMode.POSITIVE:
            settings(max_examples=150 if submits else 30)(given(strategy)(check))()
