"""The server from which measuring processes are forked."""

import os

import needs
import psutil
import pytest

import execnet_bench as execnet
from execnet_bench.process import launcher


@needs.linux
def test_forked_processes_share_a_server_and_report_their_own_crash():
    settings = execnet.Settings()
    with launcher.Launcher(dict) as source:
        with source.start(settings) as first, source.start(settings) as second:
            assert first.call(os.getppid) == second.call(os.getppid) != os.getpid()
            with pytest.raises(execnet.ModelError, match="SIGABRT"):
                first.call(os.abort)
            server = second.call(os.getppid)
        with source.start(settings, fresh=True) as fresh:
            assert fresh.call(os.getppid) == os.getpid()
        source.close()
        with source.start(settings) as later:
            assert later.call(os.getppid) != server


@needs.linux
def test_a_server_that_was_prepared_takes_over_and_none_is_left():
    settings, before = execnet.Settings(), set(psutil.Process().children())
    with launcher.Launcher(dict) as source:
        with source.start(settings) as first:
            old_server = first.call(os.getppid)
            source.prepare_renewal(settings)
            (new_server,) = {each.pid for each in set(psutil.Process().children()) - before} - {old_server}
        source.renew()
        with source.start(settings) as second:
            assert second.call(os.getppid) == new_server
        source.prepare_renewal(settings)
    assert set(psutil.Process().children()) <= before
