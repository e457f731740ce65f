"""Runs codeagent as a Harbor agent.

    CODEAGENT_BIN=path/to/codeagent PYTHONPATH=evals/harbor \\
        harbor run -p TASKS -a codeagent_harbor:Codeagent -m PROVIDER/MODEL

The binary has to suit the tasks' images, so prefer a static one. `-m replay/FILE` plays a
transcript in place of a model, and `-m replay/FOLDER` plays FOLDER/TASK/transcript.json.

`--ak flags='--max-cost 2'` adds flags to `codeagent run`.
"""

import asyncio
import json
import shlex
import tempfile
import uuid
from pathlib import Path
from typing import Any, override

import certifi
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import (
    ApiUsageLimitError,
    BaseInstalledAgent,
    NonZeroAgentExitCodeError,
)
from harbor.agents.options import InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from pydantic import Field

BINARY = "/installed-agent/codeagent"
RUN = ("run", "-", "--in-place", "--sandbox", "off", "--yes", "--on-ask", "deny", "--json")
# The container is the fence, and tasks ask for changes all over it.
SETTINGS = 'sandbox.writable = ["/"]\n'
# Done, unverified, and stopped by a budget: the work is there for the verifier to judge.
OUTCOME_EXITS = (0, 3, 4)
QUOTA_EXIT = 75
COLLECT_SECONDS = 60
KEY_VARIABLES = {
    "anthropic": "ANTHROPIC_API_KEY",
    "deepseek": "DEEPSEEK_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "google": "GEMINI_API_KEY",
    "groq": "GROQ_API_KEY",
    "mistral": "MISTRAL_API_KEY",
    "nim": "NVIDIA_API_KEY",
    "nvidia": "NVIDIA_API_KEY",
    "openai": "OPENAI_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
}


class Options(InstalledAgentOptions):
    flags: str = Field(default="", description="More flags for `codeagent run`.")


class Codeagent(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True)
    options_model = Options
    options: Options

    @staticmethod
    @override
    def name() -> str:
        return "codeagent"

    @override
    def get_version_command(self) -> str:
        return f"{BINARY} --version"

    @override
    def parse_version(self, stdout: str) -> str:
        return stdout.strip().removeprefix("codeagent ")

    @override
    async def install(self, environment: BaseEnvironment) -> None:
        binary = Path(self._get_env("CODEAGENT_BIN") or "")
        if not binary.is_file():
            raise ValueError("set CODEAGENT_BIN to the path of a Linux build of codeagent")
        await environment.upload_file(binary.resolve(), BINARY)
        # A binary that does not suit the image fails here, and not as the agent's attempt.
        await self.exec_as_root(environment, f"chmod 755 {BINARY} && {BINARY} --version")

    @override
    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        # A home for each step, so that the only run in it is this one.
        home = f"/tmp/codeagent-{uuid.uuid4().hex}"
        await self.exec_as_agent(environment, f"mkdir -m 700 {home}")
        await self._write(environment, f"{home}/task.md", self.render_instruction(instruction))
        await self._write(environment, f"{home}/config.toml", SETTINGS)
        # Many images have no certificates.
        await self._write(environment, f"{home}/roots.pem", certifi.contents())
        model = await self._model(environment, home)
        own = {"CODEAGENT_HOME": home, "SSL_CERT_FILE": f"{home}/roots.pem"}
        command = shlex.join([BINARY, *RUN, "--model", model, *shlex.split(self.options.flags)])
        try:
            ran = await environment.exec(
                f"{command} < {home}/task.md > {self._log('events.jsonl')}",
                env=own | self._connection(model),
            )
        except asyncio.CancelledError:
            await self._collect(environment, context, home, cancel=True)
            raise
        result = await self._collect(environment, context, home, cancel=False)
        if ran.return_code not in OUTCOME_EXITS:
            cause = result.get("message") or ran.stderr or ran.stdout or result.get("status")
            kind = (
                ApiUsageLimitError if ran.return_code == QUOTA_EXIT else NonZeroAgentExitCodeError
            )
            raise kind(f"codeagent exited with {ran.return_code}: {cause}")

    async def _model(self, environment: BaseEnvironment, home: str) -> str:
        """The model as codeagent knows it inside the container."""
        if not self.model_name:
            raise ValueError("name a model with -m PROVIDER/MODEL")
        provider, _, name = self.model_name.partition("/")
        if provider != "replay":
            return self.model_name
        transcript = Path(name)
        if transcript.is_dir():
            transcript = transcript / environment.environment_name / "transcript.json"
        await self._write(environment, f"{home}/transcript.json", transcript.read_text("utf-8"))
        return f"replay/{home}/transcript.json"

    def _connection(self, model: str) -> dict[str, str]:
        """The model's address and its one key. No other variable of the host goes in."""
        provider = model.partition("/")[0]
        if provider == "replay":
            return {}
        names = ["CODEAGENT_BASE_URL", "CODEAGENT_API_KEY"]
        if provider in KEY_VARIABLES and not self._get_env("CODEAGENT_API_KEY"):
            names.append(KEY_VARIABLES[provider])
        return {name: value for name in names if (value := self._get_env(name))}

    async def _collect(
        self, environment: BaseEnvironment, context: AgentContext, home: str, *, cancel: bool
    ) -> dict[str, Any]:
        """Saves what there is of the run, and returns its result, or nothing if none began."""

        async def codeagent(arguments: str) -> str:
            command = f"CODEAGENT_HOME={home} {BINARY} {arguments}"
            return (await self.exec_as_agent(environment, command)).stdout or ""

        result: dict[str, Any] = {}
        try:
            async with asyncio.timeout(COLLECT_SECONDS):
                result = last_result(await codeagent("status --json"))
                if not result:
                    return result
                run = shlex.quote(result["run_id"])
                if cancel:
                    # Harbor only stops waiting; the run would go on under the verifier's feet.
                    result = last_result(await codeagent(f"cancel {run} --json || true")) or result
                report(result, context)
                if result["answer"]:
                    answer = self.environment_logs_dir / "answer.txt"
                    await self._write(environment, str(answer), result["answer"])
                await codeagent(f"trace {run} --format atif > {self._log('trajectory.json')}")
        except Exception:
            # Raising would hide the timeout or the error that ended the run.
            self.logger.exception("Could not collect the answer and the trajectory")
        return result

    async def _write(self, environment: BaseEnvironment, path: str, text: str) -> None:
        """By upload, so that no shell reads the text and no limit on arguments applies."""
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "text")
            source.write_bytes(text.encode())
            await self._upload_agent_owned_file(environment, source, path)

    def _log(self, name: str) -> str:
        return shlex.quote(str(self.environment_logs_dir / name))


def last_result(output: str) -> dict[str, Any]:
    """The last result of a run in `output`, where some environments mix in standard error."""
    for line in reversed(output.split("\n")):
        if line.startswith("{"):
            result: dict[str, Any] = json.loads(line)
            if result.get("run_id"):
                return result
    return {}


def report(result: dict[str, Any], context: AgentContext) -> None:
    usage = result["usage"]
    context.n_input_tokens = usage["input"]
    context.n_cache_tokens = usage["cached"]
    context.n_output_tokens = usage["output"]
    context.cost_usd = result["cost_usd"]
    context.metadata = {name: result[name] for name in ("run_id", "status", "reason", "steps")}
