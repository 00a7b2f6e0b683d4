"""What `fedward deploy init` writes, and the service files that run from it."""

import configparser
import re
import shlex
import shutil
import ssl
import subprocess
import tomllib
import zipfile
from pathlib import Path

import pytest
import typer
import yaml

from federation.errors import UserError
from fedward.cli.deploy import app
from fedward.deployment.bundle import assemble
from fedward.deployment.folders import NodeFolder, Ports, ServerFolder, add_nodes, initialize

ROOT = Path(__file__).parents[2]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_each_machine_gets_its_own_secret_and_no_other(cli, tmp_path):
    assert cli("deploy", "init", "hub.example.org", "lab", "plant").returncode == 0
    root = tmp_path / "deployment"
    files = contents(root)
    private = {str(p.relative_to(root)): data for p, data in files.items() if b"PRIVATE" in data}
    assert set(private) == {"server/server.key", "nodes/lab/node.key", "nodes/plant/node.key"}
    assert len(set(private.values())) == 3
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert NodeFolder.read(root / "nodes/lab").superlink == "hub.example.org:9092"
    assert ServerFolder.read(root / "server").ports == Ports()

    again = cli("deploy", "init", "hub.example.org", "lab")
    assert (again.returncode, contents(root)) == (2, files)
    assert "never overwritten" in again.stderr


def test_secrets_stay_out_of_git_and_of_the_bundle(tmp_path):
    assemble(project := tmp_path / "app", [])
    code = [bytes(path.relative_to(project)) for path in project.rglob("*.py")]
    initialize(project / "keys", "hub", ["lab"], Ports())
    shutil.copytree(project / "keys/nodes/lab", project / "moved")
    subprocess.run(["git", "init", "--quiet"], cwd=project, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard"], cwd=project)
    assert sorted(listed.split()) == sorted([*code, b"pyproject.toml"])
    subprocess.run(["flwr", "build"], cwd=project, check=True, capture_output=True)
    with zipfile.ZipFile(next(project.glob("*.fab"))) as bundle:
        assert "pyproject.toml" in bundle.namelist()
        assert not any(b"PRIVATE" in bundle.read(name) for name in bundle.namelist())


@pytest.mark.parametrize("host", ["Hub.Example.org", "192.0.2.7", "[2001:db8::1]"])
def test_openssl_accepts_the_certificate_for_the_host_and_for_loopback_only(tmp_path, host):
    server = initialize(tmp_path, host, ["lab"], Ports())
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(server.path / "server.pem", server.path / "server.key")
    dialling = ssl.create_default_context(cafile=tmp_path / "nodes/lab/ca.pem")
    dialling.verify_flags |= ssl.VERIFY_X509_STRICT

    def shake_hands(name):
        up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
        client = dialling.wrap_bio(down, up, server_hostname=name)
        for end in (client, serving.wrap_bio(up, down, server_side=True)):
            with pytest.raises(ssl.SSLWantReadError):
                end.do_handshake()
        client.do_handshake()

    shake_hands(host.strip("[]"))
    shake_hands("127.0.0.1")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands("elsewhere.example.org")


@pytest.mark.parametrize(
    ("host", "names", "cause"),
    [
        ("hub:9092", ["a"], "no port"),
        ("https://hub", ["a"], "host name"),
        ("0.0.0.0", ["a"], "cannot dial"),
        ("hub; include x", ["a"], "cannot dial"),
        ("hub", ["a,b"], "spaces between"),
        ("hub", ["../a"], "node's name"),
        ("hub", ["lab", "Lab"], "twice"),
        ("hub", [], "at least one"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, host, names, cause):
    with pytest.raises(UserError, match=cause):
        initialize(tmp_path / "new", host, names, Ports())
    assert not (tmp_path / "new").exists()


def test_adding_a_node_changes_no_file(tmp_path):
    server = initialize(tmp_path, "hub", ["lab"], Ports())
    before = contents(tmp_path)
    add_nodes(server, ["plant.north"], tmp_path / "nodes")
    assert list(server.public_keys()) == ["lab", "plant.north"]
    assert before.items() < contents(tmp_path).items()
    with pytest.raises(UserError, match="twice"):
        add_nodes(server, ["lab"], tmp_path / "elsewhere")


def test_the_wrong_machines_folder_is_named(tmp_path):
    initialize(tmp_path, "hub", ["lab"], Ports())
    with pytest.raises(UserError, match="server's folder"):
        ServerFolder.read(tmp_path / "nodes/lab")


def parsed(arguments):
    """The parameters of a `fedward deploy` command line, as the real parser reads them."""
    group, name, *rest = arguments
    assert group == "deploy"
    return typer.main.get_command(app).commands[name].make_context(name, rest).params


@pytest.mark.parametrize("role", ["server", "node"])
def test_the_units_call_real_commands(role):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(ROOT / f"deploy/fedward-{role}.service")
    _, *arguments = shlex.split(re.sub(r"\$\w+", "", unit["Service"]["ExecStart"]))
    assert (arguments[1], str(parsed(arguments)["folder"])) == (role, f"/etc/fedward/{role}")


def test_compose_gives_each_service_its_own_folder(tmp_path):
    text = (ROOT / "deploy/compose.yaml").read_text()
    init = parsed(re.search(r"fedward (deploy init .*)", text)[1].split())
    initialize(tmp_path / init["out"], init["host"], init["names"], Ports())
    services = yaml.safe_load(text)["services"]
    assert set(services) == {init["host"], *init["names"]}
    for name, service in services.items():
        source, target, mode = service["volumes"][0].split(":")
        assert (str(parsed(service["command"])["folder"]), mode) == (target, "ro")
        folder = tmp_path / source.removeprefix("../")
        assert folder.name == name
        assert (folder / f"{service['command'][1]}.toml").is_file()


def test_the_image_holds_every_package_and_opens_only_the_public_ports():
    lines = [line.split() for line in (ROOT / "deploy/Dockerfile").read_text().splitlines()]
    copied = {source for line in lines if line[:1] == ["COPY"] for source in line[1:-1]}
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert set(build["targets"]["wheel"]["packages"]) <= copied
    assert [source for source in copied if not (ROOT / source).exists()] == []
    assert ["EXPOSE", str(Ports().fleet), str(Ports().stream)] in lines
