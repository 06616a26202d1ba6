"""Asking Temporal whether a queue has any worker."""

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.service import RPCError

from kvist.cluster.connection import cause_of, connect, task_queue
from kvist.errors import KvistError
from kvist.stores.schedule import Schedule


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
