"""Steps a second of both trainers, simulator included, beside a plain version of the authors' loop.

The plain version has the authors' settings: fp32 (TF32 on a GPU), float frames, full-size ObjectNav frames resized
in the model, and the goal encoded at every step. It is given the same simulator, so the ratio is the trainer's alone.
"""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from inputs import episodes, workspace
from measure import Job, timed
from tasks import look, move, started
from torchvision.transforms import v2

from ovrl.sim.backend import open_backend
from ovrl.tasks.episodes import load_episodes
from ovrl.training.devices import prepare_device
from ovrl.training.ppo import advantages, log_probabilities, ppo_loss
from ovrl.training.processes import World
from ovrl_finetune.assembly import starting_policy
from ovrl_finetune.command import resolve
from ovrl_finetune.config import FinetuneConfig
from ovrl_finetune.splits import open_split
from ovrl_finetune.training import Training

DEVICE = torch.device("cuda:0" if torch.cuda.is_available() else "cpu")
WARM_UPDATES, UPDATES = (1, 1) if DEVICE.type == "cpu" else (3, 4)


def rate(update: Job, steps: int) -> float:
    for _ in range(WARM_UPDATES):
        update()
    return steps / np.mean([timed(update).seconds for _ in range(UPDATES)])


def plain_update(config: FinetuneConfig, environments: int) -> Callable[[], None]:
    navigation = started(open_backend(device=str(DEVICE)), config.episodes, config.task, environments)
    rng = np.random.default_rng(0)
    policy = starting_policy(config, load_episodes(config.episodes).categories)[0].to(DEVICE)
    optimiser, steps, agent = torch.optim.AdamW(policy.parameters(), 1e-6), config.batch.rollout, config.agent
    resize = v2.Compose([v2.Resize(agent.image_size, antialias=False), v2.CenterCrop(agent.image_size)])
    jitter, state = v2.ColorJitter(*[agent.jitter] * 4), policy.memory.initial_state(environments)

    def augment(frames_NHWC: torch.Tensor) -> torch.Tensor:
        padded = F.pad(jitter(resize(frames_NHWC.permute(0, 3, 1, 2) / 255)), [agent.shift] * 4, mode="replicate")
        corners = rng.integers(2 * agent.shift + 1, size=(len(padded), 2))
        size = agent.image_size
        return torch.stack(
            [image[:, y : y + size, x : x + size] for image, (y, x) in zip(padded, corners, strict=True)]
        )

    def predict(frames_TBHWC: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        shape, frames = frames_TBHWC.shape[:2], frames_TBHWC.flatten(0, 1)
        previous = torch.ones(shape, dtype=torch.long, device=DEVICE)
        goals = policy.encode_goals(augment(frames) if config.task == "imagenav" else previous.flatten())
        poses = torch.zeros(*shape, 3, device=DEVICE)
        return policy(augment(frames), goals, poses, previous, state[:, :, : shape[1]].contiguous())[:2]

    def update() -> None:
        frames, rewards, outputs = [], [], []
        for _ in range(steps):
            paid = move(navigation, rng)
            frames.append(look(navigation, navigation.task.camera).float())
            rewards.append(torch.tensor(paid, dtype=torch.float32, device=DEVICE))
            if config.method == "rl":
                with torch.no_grad():
                    outputs.append(predict(frames[-1][None]))
        actions = torch.ones(steps, environments, dtype=torch.long, device=DEVICE)
        if config.method == "rl":
            logits, values = map(torch.cat, zip(*outputs, strict=True))
            gains = advantages(torch.stack(rewards), values, actions == 0, values[-1], config.ppo)
        frames_TEHWC = torch.stack(frames)
        for _ in range(config.ppo.epochs if config.method == "rl" else 1):
            for half in np.array_split(rng.permutation(environments), 2):
                new_logits, new_values = predict(frames_TEHWC[:, half])
                if config.method == "rl":
                    loss = ppo_loss(
                        new_logits, new_values, actions_TB=actions[:, half], old_values_TB=values[:, half],
                        old_log_probs_TB=log_probabilities(logits, actions)[:, half], advantages_TB=gains[:, half],
                        returns_TB=(gains + values)[:, half], ppo=config.ppo,
                    )["loss"]  # fmt: skip
                else:
                    loss = F.cross_entropy(new_logits.flatten(0, 1), actions[:, half].flatten())
                loss.backward()
                torch.nn.utils.clip_grad_norm_(policy.parameters(), 0.2)
                optimiser.step()
                optimiser.zero_grad()

    return update


def main(folder: Path) -> None:
    on_gpu = DEVICE.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=Path, help="an output of `ovrl episodes`; by default one is made")
    parser.add_argument("--model", default="vit_base" if on_gpu else "vit_small")
    parser.add_argument("--environments", type=int, default=64 if on_gpu else 4)
    parser.add_argument("--rollout", type=int, default=64 if on_gpu else 8)
    given = parser.parse_args()
    prepare_device(DEVICE)
    given.episodes = given.episodes or episodes(folder)

    print(f"Steps a second, {DEVICE}, {given.model}, rollouts of {given.rollout}")
    print(f"{'task':10}{'environments':>14}{'plain':>9}{'ovrl':>9}{'ratio':>8}{'simulation':>12}")
    for task, authors_environments in (("imagenav", 10), ("objectnav", 8)):
        with tempfile.TemporaryDirectory() as out, contextlib.ExitStack() as stack:
            with contextlib.redirect_stdout(io.StringIO()):
                sizes = (
                    f"--model {given.model} --batch.environments {given.environments} --batch.rollout {given.rollout}"
                )
                options = f"--preset paper --task {task} --encoder scratch --validation.every 0 {sizes}".split()
                config, _ = resolve([*options, f"--episodes={given.episodes}", f"--out={out}"])
                split = open_split(config.episodes, task, None)
                training = Training(World(DEVICE), config, split, Path(out), stack)
            logs: list[dict[str, float]] = []
            steps = given.environments * given.rollout
            ours = rate(lambda: logs.append(training.update()), steps)  # noqa: B023
            share = (
                logs[-1].get("seconds_simulate", logs[-1].get("seconds_render", 0))
                * logs[-1]["steps_per_second"]
                / steps
            )
        for environments in sorted({min(authors_environments, given.environments), given.environments}):
            try:
                plain = rate(plain_update(config, environments), environments * given.rollout)
            except torch.OutOfMemoryError:
                print(f"{task:10}{environments:14}  the plain version runs out of memory")
                continue
            print(f"{task:10}{environments:14}{plain:9.1f}{ours:9.1f}{ours / plain:8.1f}{share:12.0%}")


if __name__ == "__main__":
    with workspace() as inputs:
        main(inputs)
