import os

from keiyaku.system import db


def count_open_files():
    """Those of this process, without the few idle connections that the database pool keeps."""
    db.disconnect()
    return len(os.listdir("/proc/self/fd"))
