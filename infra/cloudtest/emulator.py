"""Serve MiniStack on a free loopback port, with IAM enforced.

It prints its URL, and ends with its input. Each function below adds one thing
that MiniStack lacks, by wrapping a part of the version that .ci/parts/cloud.sh
pins. What the tests read is written to the working directory.
"""

import asyncio
import json
import math
import os
import socket
import sys
import tempfile
import threading
import zlib
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

Object = dict[str, Any]
Receive = Callable[[], Awaitable[Object]]
Send = Callable[[Object], Awaitable[None]]
Application = Callable[[Object, Receive, Send], Awaitable[None]]


def listen() -> tuple[socket.socket, str]:
    listener = socket.create_server(("127.0.0.1", 0))
    return listener, f"http://127.0.0.1:{listener.getsockname()[1]}"


# MiniStack reads its settings when it is imported.
aws_listener, aws_url = listen()
os.environ.update(
    AUTH="true",
    AWS_ENDPOINT_URL=aws_url,
    BIND_HOST="127.0.0.1",
    MINISTACK_HOST="127.0.0.1",
    GATEWAY_PORT=str(aws_listener.getsockname()[1]),
    SFTP_ENABLED="0",
    IOT_MTLS_ENABLED="0",
    LAMBDA_EXECUTOR="local",
    DOCKER_HOST=f"unix://{Path.cwd()}/no-docker.sock",
    LOG_LEVEL="WARNING",
)

from hypercorn.asyncio import serve
from hypercorn.config import Config
from ministack import app as ministack
from ministack.core import iam_actions, iam_evaluator, lambda_runtime
from ministack.services import bedrock_runtime, lambda_svc
from ministack.services.cloudformation import provisioners

functions_by_key: dict[str, str] = {}


async def serve_on(listener: socket.socket, application: Application) -> None:
    config = Config()
    config.bind = [f"fd://{listener.detach()}"]
    config.loglevel = "WARNING"
    config.keep_alive_timeout = 3600  # so that it closes no connection just as a client reuses it
    await serve(application, config, shutdown_trigger=asyncio.Future)


async def aws_over_tls(scope: Object, receive: Receive, send: Send) -> None:
    """The bucket's policy refuses plain HTTP."""
    await ministack.app({**scope, "scheme": "https"}, receive, send)


def give_apis_loopback_addresses(loop: asyncio.AbstractEventLoop) -> None:
    """MiniStack's own address for an API has a host name that nothing resolves."""
    handlers = provisioners._RESOURCE_HANDLERS["AWS::ApiGatewayV2::Api"]
    create, update = handlers["create"], handlers["update"]
    urls: dict[str, str] = {}

    def with_url(api_id: str, attributes: Object) -> tuple[str, Object]:
        if api_id not in urls:
            listener, urls[api_id] = listen()
            asyncio.run_coroutine_threadsafe(serve_on(listener, http_api(api_id)), loop)
        return api_id, {**attributes, "ApiEndpoint": urls[api_id]}

    handlers["create"] = lambda *args: with_url(*create(*args))
    handlers["update"] = lambda *args: with_url(*update(*args))


def http_api(api_id: str) -> Application:
    prefix = f"/_aws/execute-api/{api_id}/$default"

    async def application(scope: Object, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            paths = {"path": prefix + scope["path"], "raw_path": prefix.encode() + scope["raw_path"]}
            await ministack.app({**scope, **paths}, receive, send)

    return application


def complete_http_events() -> None:
    """API Gateway names the host that was asked, and moves cookies out of the headers."""
    execute = lambda_svc._execute_function_with_config_scope

    def execute_completed(function: Object, event: Object) -> Object:
        if "rawPath" in event:
            event["requestContext"]["domainName"] = event["headers"]["host"]
            if "cookie" in event["headers"]:
                event["cookies"] = event["headers"].pop("cookie").split("; ")
        return execute(function, event)

    lambda_svc._execute_function_with_config_scope = execute_completed


def separate_instances() -> None:
    """Each instance has a disk of its own. A function's environment goes to NAME.json."""
    make_environment = lambda_svc._provided_worker_env

    def environment(config: Object, code_dir: str, port: int) -> dict[str, str]:
        variables = make_environment(config, code_dir, port) | {"TMPDIR": tempfile.mkdtemp()}
        functions_by_key[variables["AWS_ACCESS_KEY_ID"]] = config["FunctionName"]
        written = Path(variables["TMPDIR"], "environment")
        written.write_text(json.dumps(variables))
        written.replace(f"{config['FunctionName']}.json")
        return variables

    lambda_svc._provided_worker_env = environment


def record_decisions() -> None:
    """What IAM says of each function's calls goes to calls.jsonl, without repeats."""
    enforce = iam_evaluator.enforce
    calls = Path("calls.jsonl").open("a", buffering=1)
    recorded: set[str] = set()

    def enforce_and_record(key: str, action: str, service: str, region: str, resource_arn: str = "*", service_context: Object | None = None) -> object:
        refusal = enforce(key, action, service, region, resource_arn, service_context)
        line = json.dumps({"function": functions_by_key.get(key), "action": action, "resource": resource_arn, "denied": bool(refusal)})
        if key in functions_by_key and line not in recorded:
            recorded.add(line)
            calls.write(line + "\n")
        return refusal

    iam_evaluator.enforce = enforce_and_record


def add_condition_keys() -> None:
    """The template's policies have conditions on ssm:Overwrite and ses:FromAddress."""
    tag_context, enforce_request = iam_actions.request_tag_context, ministack._enforce_data_plane
    enforce_ses = ministack._enforce_ses_v2

    def context(service: str, action: str, body: bytes, parameters: Object) -> Object:
        keys = tag_context(service, action, body, parameters)
        if action == "ssm:PutParameter":
            keys["ssm:Overwrite"] = json.dumps(json.loads(body).get("Overwrite", False))
        return keys

    def enforce_sending(method: str, path: str, headers: Object, body: bytes, query: Object, request_id: str) -> object:
        if path != "/v2/email/outbound-emails":
            return enforce_ses(method, path, headers, body, query, request_id)
        sender = json.loads(body)["FromEmailAddress"]
        identity = f"arn:aws:ses:{lambda_svc.get_region()}:{lambda_svc.get_account_id()}:identity/{sender}"
        return enforce_request("sesv2", "ses:SendEmail", headers, query, request_id, resource_arn=identity, service_context={"ses:FromAddress": sender})

    iam_actions.request_tag_context = context
    ministack._enforce_ses_v2 = enforce_sending


def embed_like_titan() -> None:
    """MiniStack has no embedding model. A vector here counts the words of its text."""

    def invoke_model(model_id: str, headers: Object, body: bytes) -> tuple[int, Object, bytes]:
        request = json.loads(body)
        counts = [0] * request["dimensions"]
        for word in request["inputText"].lower().split():
            counts[zlib.crc32(word.encode()) % len(counts)] += 1
        length = math.hypot(*counts)
        vector = [count / length for count in counts]
        return 200, {"Content-Type": "application/json"}, json.dumps({"embedding": vector}).encode()

    bedrock_runtime._invoke_model = invoke_model


def end_with_input() -> None:
    sys.stdin.read()
    lambda_runtime.reset()  # which ends the functions' processes
    os._exit(0)


async def main() -> None:
    give_apis_loopback_addresses(asyncio.get_running_loop())
    complete_http_events()
    separate_instances()
    record_decisions()
    add_condition_keys()
    embed_like_titan()
    threading.Thread(target=end_with_input, daemon=True).start()
    print(aws_url, flush=True)
    await serve_on(aws_listener, aws_over_tls)


if __name__ == "__main__":
    asyncio.run(main())
