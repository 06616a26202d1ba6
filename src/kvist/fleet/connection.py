"""Connects to Temporal, with the variables and profiles that Temporal's own command reads."""

import re
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfigProfile
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import GrpcCompression, RPCError

from kvist.errors import KvistError
from kvist.stores.schedule import Schedule

_ADDRESS = re.compile(r"(\[[0-9a-fA-F:.]+\]|[A-Za-z0-9_.-]+):\d{1,5}")


async def connect(address: str) -> Client:
    if not _ADDRESS.fullmatch(address):  # not shown: it may be a URL with a password
        raise KvistError("--temporal takes HOST:PORT, such as localhost:7233")
    try:
        settings = ClientConfigProfile.load().to_client_connect_config()
        settings["target_host"] = address
        quiet = Runtime(telemetry=TelemetryConfig(logging=LoggingConfig("ERROR")))
        client = await Client.connect(
            **settings,
            runtime=quiet,
            connect_timeout=timedelta(seconds=10),
            grpc_compression=GrpcCompression.NONE,
        )
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=10))
    except RPCError as error:
        raise KvistError(f"Temporal at {address} refuses: {error}") from None
    except (RuntimeError, OSError, ValueError) as error:
        raise KvistError(f"cannot reach Temporal at {address}: {cause_of(error)}") from None
    return client


def task_queue(schedule: Schedule, queue: str) -> str:
    """Temporal's name for a queue. It has the store's id, so two stores can share a namespace."""
    return f"kvist-{queue}-{schedule.store_id[:8]}"


def cause_of(error: BaseException) -> str:
    """A short cause. The client's errors are nested Rust values, whose last quote says the most."""
    quoted = re.findall(r'"([^"]{4,})"', str(error).partition("metadata:")[0])
    return " ".join((quoted[-1] if quoted else str(error) or type(error).__name__).split())[:300]


async def has_workers(address: str, schedule: Schedule, queue: str) -> bool:
    client = await connect(address)
    request = DescribeTaskQueueRequest(
        namespace=client.namespace,
        task_queue=TaskQueue(name=task_queue(schedule, queue)),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
    )
    try:
        return bool((await client.workflow_service.describe_task_queue(request)).pollers)
    except RPCError as error:
        raise KvistError(f"Temporal at {address} refuses: {cause_of(error)}") from None
