import pytest

from ovrl.cli import main
from ovrl.models.policy_file import load_policy

TINY = (
    "--preset demo --precision fp32 --agent.image_size 32 --agent.camera_height 32 --agent.compression_size 64 "
    "--agent.visual_size 32 --agent.hidden_size 32 --batch.environments 4 --batch.rollout 8"
)


@pytest.fixture(scope="session")
def options(tiny_benchmark):
    """The options of a tiny finetuning run from scratch."""

    def build(out, extra):
        start = [] if "--run" in extra or "--encoder" in extra else ["--encoder", "scratch"]
        return [*TINY.split(), *start, "--episodes", str(tiny_benchmark), "--out", str(out), *extra.split()]

    return build


@pytest.fixture(scope="session")
def finetune(options):
    """Run `ovrl finetune`, and return the weights."""

    def run(out, extra):
        main(["finetune", *options(out, extra)])
        return load_policy(out)[0].state_dict()

    return run


@pytest.fixture(scope="session")
def cloned(finetune, tmp_path_factory):
    out = tmp_path_factory.mktemp("cloned")
    finetune(out, "--steps 160")
    return out
