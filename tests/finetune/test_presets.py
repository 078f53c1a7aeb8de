import pytest

from ovrl.runs.config import parse
from ovrl_finetune.command import resolve
from ovrl_finetune.config import FinetuneConfig
from ovrl_finetune.training import scaled_steps


@pytest.mark.parametrize("preset", ["demo", "small", "custom", "paper"])
@pytest.mark.parametrize(("task", "method"), [("imagenav", "rl"), ("objectnav", "bc"), ("objectnav", "rl")])
def test_no_preset_goes_beyond_the_paper(preset, task, method):
    config = parse("finetune", FinetuneConfig, ["--task", task, "--method", method], preset, [task, f"{task}.{method}"])
    assert not config.agent.early_fusion and not config.warm_start and config.agent.blank == "nothing"


def test_the_paper_preset_is_the_recipe(tiny_benchmark):
    def recipe(task):
        return resolve(f"--preset paper --task {task} --encoder scratch --episodes {tiny_benchmark}".split())[0]

    images, objects = recipe("imagenav"), recipe("objectnav")
    assert (images.model, images.steps, images.batch.environments, images.optimiser.encoder_lr) == (
        "vit_base",
        5e8,
        320,
        1.5e-6,
    )
    assert objects.steps / objects.batch.environments / objects.batch.rollout == 12_000
    assert (objects.agent.image_size, objects.agent.hidden_size, objects.optimiser.lr) == (256, 2048, 1e-3)
    assert objects.val_episodes == tiny_benchmark / "objectnav" / "val"


def test_a_custom_run_is_as_long_as_its_data_warrants():
    assert scaled_steps(FinetuneConfig(task="imagenav"), [2000, 10]) == 14_000_000
    assert scaled_steps(FinetuneConfig(task="imagenav"), [2000] * 800) == 500_000_000
    assert scaled_steps(FinetuneConfig(task="objectnav"), [200, 100]) == 1_500_000
