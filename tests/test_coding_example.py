import json
import re
import runpy
import shutil
import subprocess
import sys
import types
from pathlib import Path

from command_line import kvist_here

from kvist import ToolUse
from kvist.testing import FunctionOracle

EXAMPLE = Path(__file__).parent.parent / "examples" / "coding"


def coder(request):
    """Takes the command from its instructions, and all else from what the tools gave."""
    last = request.messages[-1]
    assert not last.is_error, last.text
    match last.tool:
        case "" | "write_file":
            return ToolUse("bash", {"command": re.search("`(.+?)`", request.instructions)[1]})
        case "bash" if json.loads(last.text)["exit_code"] == 0:
            return "The tests pass."
        case "bash":
            failing = re.search(r"assertEqual\((\w+)", last.text)[1]
            return ToolUse("search_files", {"pattern": f"def {failing}("})
        case "search_files":
            return ToolUse("read_file", {"path": json.loads(last.text)[0].split(":")[0]})
        case "read_file":
            rounded_up = re.sub(r"(\w+) // (\w+)", r"(\1 + \2 - 1) // \2", last.text)
            path = request.messages[-2].calls[0].arguments["path"]
            return ToolUse("write_file", {"path": path, "text": rounded_up})


def sample_tests():
    return subprocess.run([sys.executable, "-B", "-m", "unittest"], capture_output=True, text=True)


def test_the_agent_mends_the_failing_test(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "coding") / "project")
    assert kvist_here("check", "--app", "../app.py").status == 0
    assert "FAILED (failures=1)" in sample_tests().stderr

    app = types.ModuleType("scripted_app")
    app.env = runpy.run_path("../app.py")["env"]
    app.env.agents["coder"].model = FunctionOracle(coder)
    monkeypatch.setitem(sys.modules, "scripted_app", app)
    command = ["run", "--app", "scripted_app:env", "--agent", "coder", "Make the tests pass."]
    ran = kvist_here(*command, input="yes\n" * 3)

    assert (ran.status, ran.out) == (0, "The tests pass.\n"), ran.err
    assert re.findall(r"Allow (\w+)\(", ran.err) == ["bash", "write_file", "bash"]
    assert re.search(r"Ran 2 tests.*\n\nOK", sample_tests().stderr)
    assert Path("tests.py").read_text() == (EXAMPLE / "project" / "tests.py").read_text()
