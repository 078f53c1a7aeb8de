import pytest

from ovrl.cli import main

TINY = {
    "ecl": "pretrain --method ecl --model resnet_tiny --steps 128 --episode_steps 16 --camera_height 36 "
    "--batch.environments 4 --batch.rollout 8 --batch.minibatches 2 --representation.window 4 --survey_episodes 2 "
    "--representation.minibatches 1 --representation.head_size 16 --representation.cloud_size 16 --labelled.frames 12 "
    "--labelled.height 48 --labelled.per_training_scene 2 --labelled.per_held_out_scene 2 --hidden_size 16",
    "detection": "finetune --task detection --steps 4 --batch_size 2 --detector.short_side 48 --detector.width 16 "
    "--detector.proposals 8 --detector.regions 8",
    "modular": "finetune --task objectnav_modular --steps 40 --batch.environments 2 --batch.rollout 2 "
    "--batch.minibatches 1 --agent.decision_steps 5 --agent.camera_height 48 --agent.hidden_size 16 --ppo.epochs 1",
}


@pytest.fixture(scope="session")
def command(tiny_benchmark):
    """The words of a tiny run."""
    inputs = {"ecl": [f"--scenes={tiny_benchmark.parent / 'houses'}"], "modular": [f"--episodes={tiny_benchmark}"]}

    def build(kind, out, *more):
        common = ["--preset=demo", "--precision=fp32", f"--out={out}"]
        return [*TINY[kind].split(), *inputs.get(kind, []), *common, *more]

    return build


@pytest.fixture(scope="session")
def pretrained(command, tmp_path_factory):
    out = tmp_path_factory.mktemp("ecl")
    main(command("ecl", out))
    return out


@pytest.fixture(scope="session")
def detector(command, pretrained, tmp_path_factory):
    out = tmp_path_factory.mktemp("detector")
    main(command("detection", out, f"--encoder={pretrained}"))
    return out


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def refused(capsys):
    def run(words):
        with pytest.raises(SystemExit):
            main(list(map(str, words)))
        [line] = capsys.readouterr().err.splitlines()
        return line

    return run


@pytest.fixture
def stop_after(monkeypatch):
    """Run a command until SIGTERM arrives in the given update."""
    import signal

    from ovrl.training.loop import Loop

    def run(updates, words):
        update = Loop.update

        def signalling(self):
            if self.counters.updates + 1 == updates:
                signal.raise_signal(signal.SIGTERM)
            return update(self)

        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            patch.setattr(Loop, "update", signalling)
            main(words)
        assert stopped.value.code == 143

    return run
