"""Each fault lasts for a `with` block, and is mended at its end."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

from harness import until


@contextmanager
def killed(node):
    node.kill()
    yield


@contextmanager
def frozen(node):
    node.pause()
    yield
    node.wake()


@contextmanager
def terminated(node):
    node.terminate()
    yield
    node.wait_for_exit()


@contextmanager
def runners_killed(node):
    node.signal_runners(signal.SIGKILL)
    yield


@contextmanager
def crashed(server):
    server.crash()
    yield
    server.start()


@contextmanager
def stalled(server):
    server.send_signal(signal.SIGSTOP)
    yield
    server.send_signal(signal.SIGCONT)


@contextmanager
def restarted_broker(traffic):
    with traffic.broker_is_up:
        traffic.kafka.stop()
        yield
        traffic.kafka.start()


@contextmanager
def cut_off(proxy):
    proxy.refusing = True
    proxy.cut()
    yield
    proxy.refusing = False


class Disk:
    """A file system of its own at `folder`, inside a `with` block. It needs root, or sudo."""

    ROOMY = 8 << 30

    def __init__(self, folder):
        self.folder = folder

    def __enter__(self):
        self.folder.mkdir()
        _as_root("mount", "-t", "tmpfs", "-o", f"size={self.ROOMY}", "none", self.folder)
        return self

    def __exit__(self, *_):
        _as_root("umount", "--lazy", self.folder)

    @contextmanager
    def full(self):
        until(lambda: self._resize(shutil.disk_usage(self.folder).used), "the disk to fill")
        yield
        assert self._resize(self.ROOMY)

    def _resize(self, size):
        return _as_root("mount", "-o", f"remount,size={size}", self.folder, check=False) == 0


def _as_root(*command, check=True):
    sudo = ["sudo"] if os.geteuid() else []
    return subprocess.run([*sudo, *command], capture_output=True, check=check).returncode
