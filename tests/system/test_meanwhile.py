import threading

import pytest

from keiyaku.system.meanwhile import meanwhile


def test_a_call_runs_beside_the_block_and_its_thread_is_gone_afterwards():
    threads = []
    go = threading.Event()

    def call():
        threads.append(threading.current_thread())
        return go.wait(10)

    with meanwhile(call) as result:
        go.set()
    assert not threads[0].is_alive()
    assert result() is True


def test_an_error_goes_only_to_whoever_asks_for_the_result():
    with meanwhile(lambda: 1 / 0) as result:
        pass
    with pytest.raises(ZeroDivisionError):
        result()
