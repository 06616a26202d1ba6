"""All that Temporal knows: have some worker drive these sessions, and another if that one dies."""

from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

ACTIVITY = "drive"

# A retry repeats no tool: the log says what is done, and what is in doubt.
_AT_ONCE = RetryPolicy(initial_interval=timedelta(milliseconds=100), backoff_coefficient=1)


@workflow.defn(name="kvist", sandboxed=False)
class Drive:
    @workflow.run
    async def run(self, sessions: list[str], heartbeat: float) -> None:
        await workflow.execute_activity(
            ACTIVITY,
            sessions,
            heartbeat_timeout=timedelta(seconds=heartbeat),
            start_to_close_timeout=timedelta(days=365),
            retry_policy=_AT_ONCE,
        )
