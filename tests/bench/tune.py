"""The work of tune.yml, as a pyinfra deploy."""

from io import StringIO
from pathlib import Path

from pyinfra.context import host
from pyinfra.facts.hardware import Memory
from pyinfra.operations import files, server

KERNEL: dict[str, int] = {
    "vm.swappiness": 1,
    "vm.max_map_count": 262144,
    "vm.dirty_background_ratio": 5,
    "vm.dirty_ratio": 60,
}
BROKER: dict[str, int | str] = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "unclean.leader.election.enable": "false",
    "auto.create.topics.enable": "false",
    "controlled.shutdown.enable": "true",
    "auto.leader.rebalance.enable": "true",
    "num.partitions": 3,
    "log.retention.hours": 168,
}
DROP_IN: str = "[Service]\nLimitNOFILE=100000\nEnvironmentFile=/etc/default/kafka\n"

for kind in ("soft", "hard"):
    files.line(
        path="/etc/security/limits.d/kafka.conf",
        line=f"^kafka {kind} nofile .*",
        replace=f"kafka {kind} nofile 100000",
    )

for key, number in KERNEL.items():
    server.sysctl(
        key=key, value=number, persist=True, persist_file="/etc/sysctl.d/90-kafka.conf"
    )

files.directory(path="/etc/systemd/system/kafka.service.d", mode="755")
files.put(
    src=StringIO(DROP_IN),
    dest="/etc/systemd/system/kafka.service.d/limits.conf",
    mode="644",
)
files.template(
    src=str(Path(__file__).with_name("kafka.env.j2")),
    dest="/etc/default/kafka",
    mode="644",
    heap_mb=min(6144, int(host.get_fact(Memory)) // 2),
)

for key, value in BROKER.items():
    files.line(
        path="/etc/kafka/server.properties",
        line=f"^#*{key}=.*",
        replace=f"{key}={value}",
    )
