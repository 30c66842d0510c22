#!/usr/bin/env bash
# Run a command with a temporary one-node Slurm cluster on loopback. As root, with Debian's slurm-wlm and munge:
#   examples/one_node_slurm.sh popa sweep --vary clip=0.1,0.2 --executor slurm --partition local
# A job in the partition urgent preempts those in local. PREEMPT says how: requeue, cancel or suspend,gang.
set -euo pipefail
state_directory=$(mktemp -d)
chmod 755 "$state_directory"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$state_directory"' EXIT

export SLURM_CONF="$state_directory/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=popa
SlurmctldHost=$(hostname -s)(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$state_directory/munge.socket
SlurmUser=root
StateSaveLocation=$state_directory
SlurmdSpoolDir=$state_directory/spool
SlurmctldPidFile=$state_directory/slurmctld.pid
SlurmdPidFile=$state_directory/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=batch_sched_delay=0
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=$(nproc) RealMemory=$(free -m | awk '/Mem:/ {print $2 - 512}')
PreemptType=preempt/partition_prio
PreemptMode=${PREEMPT:-requeue}
PartitionName=local Nodes=ALL Default=YES State=UP PriorityTier=1 MaxTime=1-0
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2
CONF

mungekey --create --keyfile "$state_directory/munge.key"
munged --foreground --key-file "$state_directory/munge.key" --socket "$state_directory/munge.socket" \
    --pid-file "$state_directory/munged.pid" --seed-file "$state_directory/munged.seed" 2>> "$state_directory/log" &
sleep 1
slurmctld -D 2>> "$state_directory/log" &
slurmd -D 2>> "$state_directory/log" &

for _ in $(seq 30); do
    if [ "$(sinfo --noheader --format %T 2>/dev/null)" = idle ]; then
        "$@"
        exit
    fi
    sleep 1
done
cat "$state_directory/log" >&2
echo "Slurm did not start" >&2
exit 1
