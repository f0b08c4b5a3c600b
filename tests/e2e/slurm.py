"""A one-node Slurm in network, PID and mount namespaces of its own. Nothing of it outlives the command."""

import os
import shutil
import subprocess

import pytest

CONFIG = """
ClusterName=test
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
NodeName=node NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=node Default=YES State=UP
"""

# The C library resolves no IPv4 address, not even 127.0.0.1, until an interface other than loopback has one.
START = """
set -e
hostname node
ip link set lo up
ip link add one type veth peer name two
ip address add 192.0.2.1/24 dev one
ip link set one up
ip link set two up
home=$(dirname "$SLURM_CONF")
munged --force --socket="$home/munge.socket" --key-file="$home/munge.key" --pid-file="$home/munge.pid" \\
  --log-file="$home/munge.log" --seed-file="$home/munge.seed"
slurmctld
slurmd -N node
for try in $(seq 100); do [ "$(sinfo -h -o %t)" = idle ] && break; sleep 0.3; done
set +e
"""
UNSHARE = ["unshare", "--net", "--pid", "--uts", "--fork", "--mount-proc", "--kill-child"]
PATH = os.environ["PATH"] + ":/usr/sbin:/sbin"


def with_slurm(folder, script):
    """Runs lines of shell in `folder`, beside a Slurm."""
    missing = [name for name in ("slurmctld", "slurmd", "sbatch", "munged", "ip") if not shutil.which(name, path=PATH)]
    if missing:
        pytest.skip(f"needs {missing}: scripts/install-packages slurm")
    if subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs root, for its namespaces")
    home = folder / "slurm"
    home.mkdir()
    (home / "slurm.conf").write_text(CONFIG.format(home=home))
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    environment = {**os.environ, "PATH": PATH, "SLURM_CONF": str(home / "slurm.conf")}
    command = [*UNSHARE, "bash", "-c", START + script]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=900)
