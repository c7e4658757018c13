"""A server on loopback that checks and workers report to, and that can hold them.

Files would not do: what runs in a sandbox leaves none outside it.
"""

import socketserver
import threading

from support.project import wait_until


class Signals:
    def __init__(self):
        self.seen = []
        self._answers = {}
        self._changed = threading.Condition()
        self._server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        self.port = self._server.server_address[1]
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def command(self, name, *, hold=False):
        """Bash that reports `name`. It succeeds at once or, with `hold`, as `release` says."""
        report = f"exec 9<>/dev/tcp/127.0.0.1/{self.port}; echo {int(hold)} {name} >&9"
        return f'{report}; read -r answer <&9; test "$answer" = pass'

    def release(self, name, *, passing=True):
        with self._changed:
            self._answers[name] = "pass" if passing else "fail"
            self._changed.notify_all()

    def wait_for(self, name, times=1):
        wait_until(lambda: self.seen.count(name) >= times)

    def close(self):
        for name in self.seen:
            self.release(name, passing=False)
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, connection, *_):
        hold, _, name = connection.makefile().readline().strip().partition(" ")
        with self._changed:
            self.seen.append(name)
            self._changed.wait_for(lambda: hold == "0" or name in self._answers)
        connection.sendall(f"{self._answers.get(name, 'pass')}\n".encode())
