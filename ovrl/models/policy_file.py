"""`policy.safetensors`: a policy's weights, with all that is needed to build and judge it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ovrl.models.agent_config import AgentConfig
from ovrl.models.names import BackboneSpec
from ovrl.models.policy import Policy, PolicySpec
from ovrl.models.stored import ModelFormat

POLICY_FILE = "policy.safetensors"
POLICY = ModelFormat("policy", POLICY_FILE, "`make finetune` (`ovrl finetune`) for imagenav or objectnav")


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What a policy has been shown, so that evaluation can flag an overlap."""

    scenes: list[str] = field(default_factory=list)
    encoder_scenes: list[str] = field(default_factory=list)
    dataset_versions: dict[str, str] = field(default_factory=dict)
    simulator: str = ""
    """Its name and version."""
    chosen_on: list[str] = field(default_factory=list)
    """The scenes whose scores chose this checkpoint over the others."""
    steps: int = 0


def save_policy(path: Path, policy: Policy, provenance: Provenance) -> None:
    POLICY.save(path, policy, {"spec": asdict(policy.spec), "provenance": asdict(provenance)})


def load_policy(path: Path) -> tuple[Policy, Provenance]:
    def build(stored: dict[str, Any]) -> Policy:
        spec = stored["spec"]
        parts = {"agent": AgentConfig(**spec["agent"]), "backbone": BackboneSpec(**spec["backbone"])}
        return Policy(PolicySpec(**spec | parts))

    policy, stored = POLICY.load(path, build)
    return policy, Provenance(**stored["provenance"])
