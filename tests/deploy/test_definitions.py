"""What can be checked of the compose files, the image and the manifest without running them."""

import re
from fnmatch import fnmatch

import pytest
import yaml

from sweeps.execution.ray.shipping import PACKAGES
from tests.deploy.definitions import (
    SECRETS,
    TEAM,
    config,
    image_environment,
    instructions,
    services,
)
from tests.support import EXAMPLES, ROOT

RAY_SERVICES = ("ray-head", "ray-worker", "scheduler")


def flag(service, name):
    [value] = [word.partition("=")[2] for word in service["command"] if word.startswith(name)]
    return value


@pytest.mark.parametrize("name", [*SECRETS, "MLFLOW_ADMIN_PASSWORD", "MLFLOW_DOMAIN"])
def test_compose_refuses_to_go_without(compose, name):
    settings = SECRETS | (TEAM if name in TEAM else {})
    done = config(compose, {key: value for key, value in settings.items() if key != name})
    assert done.returncode != 0
    assert f"required variable {name} is missing a value: set it in .env" in done.stderr


@pytest.mark.parametrize("settings", [{}, TEAM], ids=["alone", "team"])
def test_two_ports_are_published_and_on_loopback(compose, settings):
    ports = [
        port for each in services(compose, settings).values() for port in each.get("ports", ())
    ]
    published = {(port["host_ip"], port["published"]) for port in ports}
    assert published == {("127.0.0.1", "5000"), ("127.0.0.1", "8265")}


def test_published_ports_lead_to_a_listener_on_every_interface(defaults):
    for name, prefix in [("mlflow", "--"), ("ray-head", "--dashboard-")]:
        [port] = defaults[name]["ports"]
        assert flag(defaults[name], f"{prefix}host") == "0.0.0.0"
        assert flag(defaults[name], f"{prefix}port") == str(port["target"])


def test_the_example_settings_are_complete_and_show_the_defaults(compose, defaults):
    listed = dict(re.findall(r"^(?:# )?(\w+)=(.*)", (ROOT / ".env.example").read_text(), re.M))
    assert listed.pop("COMPOSE_FILE") == TEAM["COMPOSE_FILE"]
    files = "".join((ROOT / name).read_text() for name in TEAM["COMPOSE_FILE"].split(":"))
    assert set(listed) == set(re.findall(r"\$\{(\w+)", files))
    assert services(compose, {name: value for name, value in listed.items() if value}) == defaults
    page = (ROOT / "docs/deployment.md").read_text()
    assert [name for name in listed if name not in page] == []


def test_settings_reach_the_services(compose):
    changed = services(compose, {"MLFLOW_PORT": 5001, "WORKERS": 3, "OBJECT_STORE_GB": 12})
    assert changed["ray-worker"]["deploy"]["replicas"] == 3
    assert changed["ray-head"]["environment"]["GDSWEEP_UI_URL"] == "http://127.0.0.1:5001"
    for node in (changed["ray-head"], changed["ray-worker"]):
        assert 12e9 == int(flag(node, "--object-store-memory")) < int(node["shm_size"])


def test_a_teams_links_name_its_domain(compose):
    team = services(compose, TEAM)
    for name in ("ray-head", "scheduler"):
        assert team[name]["environment"]["GDSWEEP_UI_URL"] == f"https://{TEAM['MLFLOW_DOMAIN']}"


def test_jobs_can_read_neither_the_databases_password_nor_the_admins(compose):
    team = services(compose, TEAM)
    visible = {value for name in RAY_SERVICES for value in team[name]["environment"].values()}
    assert not visible & {SECRETS["POSTGRES_PASSWORD"], TEAM["MLFLOW_ADMIN_PASSWORD"]}


def test_the_images_user_is_not_root_and_owns_its_home_and_volumes(defaults):
    assert instructions("USER") == [["1000:1000"]]
    [made] = [" ".join(words) for words in instructions("RUN") if "useradd" in words]
    owned = made.partition("install -d -o sweep -g sweep")[2].split()
    mounted = [
        volume["target"]
        for service in defaults.values()
        for volume in service["volumes"]
        if service["image"] == "gdsweep" and volume["type"] == "volume"
    ]
    assert set(owned) == {image_environment()["HOME"], *mounted}
    assert {image_environment()["GDSWEEP_CACHE"], flag(defaults["mlflow"], "--artifacts")} == {
        *mounted
    }


def test_the_image_has_the_projects_python():
    [[image]] = instructions("FROM")
    assert image.startswith(f"python:{(ROOT / '.python-version').read_text().strip()}-")


def test_the_build_gets_what_it_needs_and_nothing_private():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert lines[1] == "*"
    allowed = [line[1:] for line in lines if line.startswith("!")]

    def is_sent(path):
        return any(fnmatch(path, pattern) for pattern in allowed)

    examples = [f"examples/{path.name}" for path in EXAMPLES.glob("*.csv")]
    needed = [*PACKAGES, "pyproject.toml", "README.md", "constraints.txt", *examples]
    assert all(map(is_sent, [*needed, "deploy/ray_bootstrap_config.yaml"]))
    assert not any(map(is_sent, [".env", ".git", "mlflow.db", "examples/mlflow.db"]))


def test_the_manifest_has_the_pinned_ray_and_a_token_on_every_node():
    cluster = yaml.safe_load((ROOT / "deploy/kuberay.yaml").read_text())["spec"]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert cluster["authOptions"] == {"mode": "token", "secretName": "gdsweep-ray"}


def test_the_manifest_has_what_autoscaling_needs():
    cluster = yaml.safe_load((ROOT / "deploy/kuberay.yaml").read_text())["spec"]
    [workers] = cluster["workerGroupSpecs"]
    assert cluster["enableInTreeAutoscaling"] is True
    assert workers["minReplicas"] == 0 < workers["maxReplicas"]
    assert cluster["headGroupSpec"]["template"]["spec"]["automountServiceAccountToken"] is True
    assert workers["template"]["spec"]["automountServiceAccountToken"] is False
