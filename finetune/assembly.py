"""Building the policy that a run starts from, and choosing what learns at which rate."""

from dataclasses import replace

import torch

from ovrl.errors import OvrlError
from ovrl.models.backbones import Backbone, build_backbone
from ovrl.models.description import EncoderDescription
from ovrl.models.encoder import load_backbone
from ovrl.models.names import TIMM_PREFIX, BackboneSpec
from ovrl.models.policy import Policy, PolicySpec
from ovrl.models.policy_file import Provenance, load_policy
from ovrl.training.learner import Groups, Learner, adam
from ovrl.training.processes import World
from ovrl.training.sequences import Replay

from .config import FinetuneConfig
from .inputs import SCRATCH


def starting_backbone(
    encoder: str, model: str | None, size: int | None, channels: int = 3
) -> tuple[Backbone, EncoderDescription]:
    if encoder != SCRATCH:
        return load_backbone(encoder, size, channels)
    assert size is not None
    spec = BackboneSpec(str(model), size, channels)
    return build_backbone(spec), EncoderDescription(spec, SCRATCH)


def starting_policy(config: FinetuneConfig, categories: dict[str, int]) -> tuple[Policy, Provenance]:
    torch.manual_seed(config.seed)
    if config.run is not None:
        cloned, provenance = load_policy(config.run)
        if cloned.spec.task != config.task:
            raise OvrlError(f"{config.run} is an {cloned.spec.task} policy; give an {config.task} one as --run.")
        policy = Policy(replace(cloned.spec, critic=True)).initialise()
        policy.load_state_dict(policy.state_dict() | cloned.state_dict())
        return policy, provenance

    size, channels = config.agent.encoder_size, 6 if config.agent.early_fusion else 3
    backbone, description = starting_backbone(str(config.encoder), config.model, size, channels)
    spec = PolicySpec(
        task=config.task,
        agent=config.agent,
        backbone=backbone.spec,
        categories=sorted(categories, key=categories.__getitem__),
        critic=config.method == "rl",
    )
    policy = Policy(spec).initialise()
    if config.encoder != SCRATCH:
        for each in policy.backbones:
            each.load_state_dict(backbone.state_dict())
    return policy, Provenance(encoder_scenes=description.scenes)


def policy_learner(policy: Policy, config: FinetuneConfig, world: World) -> Learner:
    groups, settings = parameter_groups(policy, config), config.optimiser
    policy.requires_grad_(False).train()
    for backbone in policy.backbones:
        backbone.eval()  # no dropout or batch statistics: acting and learning must compute the same function
    for _, parameters in groups.values():
        for parameter in parameters:
            parameter.requires_grad_()
    is_timm = policy.spec.backbone.model.startswith(TIMM_PREFIX)  # those keep layers that we never call
    return Learner(Replay(policy), adam(groups, settings.weight_decay), world, settings.max_grad_norm, is_timm)


def parameter_groups(policy: Policy, config: FinetuneConfig) -> Groups:
    """What is in no group stays frozen."""
    rates = config.optimiser
    if config.continues_cloning:
        assert policy.critic is not None
        return {
            "critic": (rates.lr, list(policy.critic.parameters())),
            "actor": (config.stages.final_lr, [*policy.memory.parameters(), *policy.actor.parameters()]),
        }
    backbone = [parameter for each in policy.backbones for parameter in each.parameters()]
    if config.agent.early_fusion:  # the first layer has to learn to tell the goal from the observation
        backbone.pop(next(index for index, parameter in enumerate(backbone) if parameter.ndim == 4))
    in_backbone = set(backbone)
    groups = {
        "backbone": (rates.scratch_lr if config.encoder == SCRATCH else rates.encoder_lr, backbone),
        "rest": (rates.lr, [parameter for parameter in policy.parameters() if parameter not in in_backbone]),
    }
    return {name: group for name, group in groups.items() if name == "rest" or group[0] > 0}


def learning_rate(config: FinetuneConfig, group: str, base: float, update: int, progress: float) -> float:
    """`progress` runs from 0 to 1 over the run."""

    def ramp(begin: int, end: int) -> float:
        return min(max((update - begin) / (end - begin), 0), 1)

    if group == "critic":
        base += (config.stages.final_lr - base) * ramp(*config.stages.critic_decay)
    elif group == "actor":
        base *= ramp(*config.stages.actor_warm_up)
    return base * (1 - progress) if config.optimiser.linear_decay else base
