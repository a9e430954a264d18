"""A real one-node Slurm cluster on loopback, with files of its own."""

import getpass
import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.processes import free_port, program, running, wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES State=UP
"""


@contextmanager
def cluster():
    """Yields the path for SLURM_CONF. Its two GPUs are in name only, for the preset to ask for."""
    with TemporaryDirectory() as name, ExitStack() as daemons:
        folder, host = Path(name), socket.gethostname().split(".")[0]
        config, key, munge = folder / "slurm.conf", folder / "munge.key", folder / "munge.socket"
        ports = free_port(), free_port()
        config.write_text(
            CONFIG.format(host=host, ports=ports, user=getpass.getuser(), folder=folder)
        )
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        for state in ("state", "spool"):
            (folder / state).mkdir()
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        munged = [program("munged"), "--foreground", "--force", f"--socket={munge}", *files]
        wait_until(munge.exists, daemons.enter_context(running(munged)))
        environment = os.environ | {"SLURM_CONF": str(config)}
        for daemon in ("slurmctld", "slurmd"):
            node = daemons.enter_context(running([program(daemon), "-D"], env=environment))
        sinfo = [program("sinfo"), "--noheader", "--format=%t"]
        wait_until(
            lambda: subprocess.run(sinfo, env=environment, capture_output=True).stdout == b"idle\n",
            node,
            seconds=60,
        )
        yield config
