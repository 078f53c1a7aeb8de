import atexit
import os
import time

import pytest

from ovrl.errors import OvrlError
from ovrl.training.processes import launch


def fail_while_the_other_is_busy(world):
    assert world.gather({"rank": world.rank}) == [{"rank": 0}, {"rank": 1}]
    if world.rank:
        time.sleep(60)
    atexit.register(os.write, 2, b"terminate called without an active exception\n")
    raise OvrlError("the cause; the fix.")


def test_only_the_error_is_reported_when_another_process_has_to_be_ended(capfd, caplog):
    with pytest.raises(OvrlError, match=r"^the cause; the fix\.$"):
        launch(fail_while_the_other_is_busy, device="cpu", processes=2)
    assert capfd.readouterr().err == "" and caplog.text == ""
