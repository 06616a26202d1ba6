"""The class of each kind of entry in `Session.log`, for `isinstance` and `match`.

`AnyEntry` is their union, so a type checker knows an entry's fields once you have tested its class.
Kvist makes the entries, and you only read them.

```python
from kvist import Agent, Environment, ToolUse
from kvist.entries import ToolResult
from kvist.testing import ScriptedOracle


def double(n: int) -> int:
    return 2 * n


model = ScriptedOracle([ToolUse("double", {"n": 21}), "42"])
session = Environment([Agent("adder", model=model, tools=[double])]).session()
session.call("adder", "What is twice 21?")
assert [entry.value for entry in session.log if isinstance(entry, ToolResult)] == [42]
```
"""

from kvist.core.entries import (
    AgentCall,
    AgentResult,
    AnyEntry,
    Apply,
    AskHuman,
    AskOracle,
    Assign,
    ChatHistory,
    Choice,
    Config,
    Configure,
    Correction,
    Each,
    Edit,
    Eval,
    Halt,
    Hold,
    HumanResponse,
    Intercept,
    Interrupted,
    Look,
    MemoryScope,
    Mend,
    Metadata,
    OracleFailure,
    OracleResponse,
    OutsideInput,
    Pass,
    Queued,
    Reading,
    Recall,
    Recheck,
    Resume,
    Reuse,
    Say,
    ScopeChange,
    ScriptEnd,
    ScriptStart,
    Stop,
    Summary,
    TaskDefinition,
    TaskResult,
    ToolCall,
    ToolResult,
    Trial,
    TurnEnd,
    TurnStart,
    Wake,
)

__all__ = [
    "AgentCall",
    "AgentResult",
    "AnyEntry",
    "Apply",
    "AskHuman",
    "AskOracle",
    "Assign",
    "ChatHistory",
    "Choice",
    "Config",
    "Configure",
    "Correction",
    "Each",
    "Edit",
    "Eval",
    "Halt",
    "Hold",
    "HumanResponse",
    "Intercept",
    "Interrupted",
    "Look",
    "MemoryScope",
    "Mend",
    "Metadata",
    "OracleFailure",
    "OracleResponse",
    "OutsideInput",
    "Pass",
    "Queued",
    "Reading",
    "Recall",
    "Recheck",
    "Resume",
    "Reuse",
    "Say",
    "ScopeChange",
    "ScriptEnd",
    "ScriptStart",
    "Stop",
    "Summary",
    "TaskDefinition",
    "TaskResult",
    "ToolCall",
    "ToolResult",
    "Trial",
    "TurnEnd",
    "TurnStart",
    "Wake",
]
