"""`policy.safetensors`: a policy's weights, with all that is needed to build and judge it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch

from ovrl.errors import OvrlError
from ovrl.files import check_version, write_bytes
from ovrl.models.agent_config import AgentConfig
from ovrl.models.foreign_weights import read_safetensors
from ovrl.models.names import BackboneSpec
from ovrl.models.policy import Policy, PolicySpec

POLICY_FILE = "policy.safetensors"
POLICY_FORMAT = 1
METADATA_KEY = "ovrl_policy"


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
    # Copies, because on a GPU the LSTM's weights are views of one buffer, which safetensors refuses.
    weights = {key: value.detach().to("cpu", copy=True).contiguous() for key, value in policy.state_dict().items()}
    description = {"version": POLICY_FORMAT, "spec": asdict(policy.spec), "provenance": asdict(provenance)}
    write_bytes(path, safetensors.torch.save(weights, {METADATA_KEY: json.dumps(description)}))


def load_policy(path: Path) -> tuple[Policy, Provenance]:
    """From the file, or from the run folder that holds it. The policy is on the CPU, in evaluation mode."""
    path = path / POLICY_FILE if path.is_dir() else path
    if not path.is_file():
        raise OvrlError(f"{path} does not exist; give the output of `make finetune` (`ovrl finetune`).")
    if path.suffix != ".safetensors":
        raise OvrlError(f"{path} is not a .safetensors file, and a pickle could run code; give a {POLICY_FILE}.")
    weights, metadata = read_safetensors(path)
    if METADATA_KEY not in metadata:
        raise OvrlError(f"{path} holds no policy (it may be an encoder); give a {POLICY_FILE} from `ovrl finetune`.")
    try:
        stored = json.loads(metadata[METADATA_KEY])
        check_version(path, stored["version"], POLICY_FORMAT)
        spec = stored["spec"]
        parts = {"agent": AgentConfig(**spec["agent"]), "backbone": BackboneSpec(**spec["backbone"])}
        policy = Policy(PolicySpec(**spec | parts))
        policy.load_state_dict(weights)
        return policy.eval(), Provenance(**stored["provenance"])
    except (ValueError, KeyError, TypeError, RuntimeError) as error:
        raise OvrlError(f"{path} does not match its own description ({error!r:.200}); copy it again.") from error
