"""The first program inside bubblewrap. It opens the way out, sets the limits, and runs the command.

    python -I -S entry.py PORT,... PROCESSES FILE_BYTES PROGRAM [ARGUMENT]...

The sandbox has a loopback of its own. This listens on it, and hands the listening sockets to
Keiyaku outside, which serves them. So no relay has to run inside. Every sandbox waits for this
program, which is why it imports `_socket` and `_signal` without their slower wrappers.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import os
import resource
import sys

LOOPBACKS = ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))


def hand_out(ports: list[int]) -> None:
    outside = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    outside.connect(os.path.join(os.path.dirname(__file__), "sockets"))
    for port in ports:
        for family, address in LOOPBACKS:
            try:
                listener = _socket.socket(family, _socket.SOCK_STREAM)
                listener.bind((address, port))
            except OSError:
                if family == _socket.AF_INET6:  # Many machines have it turned off.
                    continue
                raise
            listener.listen(_socket.SOMAXCONN)
            descriptor = listener.fileno().to_bytes(4, sys.byteorder)
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)
            outside.sendmsg([str(port).encode()], [rights])
            listener.close()
    outside.close()


def lower(limit: int, most: int) -> None:
    soft, _ = resource.getrlimit(limit)
    if soft != resource.RLIM_INFINITY:
        most = min(most, soft)
    resource.setrlimit(limit, (most, most))


def main(ports: str, processes: str, file_bytes: str, *argv: str) -> None:
    if ports:
        hand_out([int(port) for port in ports.split(",")])
    lower(resource.RLIMIT_NPROC, int(processes))
    lower(resource.RLIMIT_FSIZE, int(file_bytes))
    # Python ignores these two signals, and the command would inherit that.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        print(f"{argv[0]}: {error.strerror}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main(*sys.argv[1:])
