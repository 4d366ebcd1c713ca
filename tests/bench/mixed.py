"""The work of mixed.yml, as a pyinfra deploy."""

from io import StringIO

from pyinfra.context import host
from pyinfra.facts.files import File
from pyinfra.facts.server import Command
from pyinfra.operations import files, server

FOLDER: str = "/etc/kafka/clients"
CLIENTS: list[str] = ["billing", "search", "audit", "metrics"]
PROPERTIES: str = "/etc/kafka/server.properties"

uid: str = host.get_fact(Command, "id -u kafka")
for client in CLIENTS:
    files.directory(path=f"{FOLDER}/{client}", mode="755")
    settings: str = f"client.id={client}-{uid}\nbootstrap.servers={host.name}:9092\n"
    files.put(
        src=StringIO(settings),
        dest=f"{FOLDER}/{client}/client.properties",
        user="kafka",
        mode="640",
    )

if not host.get_fact(File, f"{PROPERTIES}.first"):
    server.shell(commands=[f"cp {PROPERTIES} {PROPERTIES}.first"])

node: str = host.get_fact(Command, f"sed -n s/^node.id=//p {PROPERTIES}")
if node:
    files.line(
        path=PROPERTIES, line="^broker.rack=.*", replace=f"broker.rack=rack{node}"
    )
