import json
import os
import re
import subprocess
import sys
from dataclasses import fields
from datetime import UTC, datetime
from itertools import takewhile

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gdbase.errors import InputError
from gdbase.yamlfile.document import read
from jobs.firing import Firing, GridRun, Status
from jobs.service import FollowedFile
from jobs.spec import JobsSpec, read_jobs

JOB_KEYS = list(JobsSpec.model_json_schema()["$defs"]["JobSpec"]["properties"])
GOOD = """\
timezone: Europe/Berlin
jobs:
  nightly:
    grid: a.yaml
    cron: "30 2 * * *"
    timeout: 2h
    retries: 1
    set: {grid.epochs: 500}
    register: sales
    notify: https://example.org/s3cret
"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Berlin", "Berln", ':1: timezone: there is no time zone .* mean "Europe/Berlin"'),
        ("Europe/Berlin", "Europe", ":1: timezone: there is no time zone"),
        ("Europe/Berlin", "../../etc/hosts", ":1: timezone: there is no time zone"),
        ("30 2", "30 25", ":5: jobs.nightly.cron: has a bad hour"),
        ("30 2", "0 30 2", ":5: jobs.nightly.cron: must have 5 fields, but has 6"),
        ("2 * *", "2 31 2", ":5: jobs.nightly.cron: has a bad day-of-month"),
        ("2 * * *", "2 */31 * 1#5", ":5: jobs.nightly.cron: names a day that never comes"),
        ("a.yaml", "b.yaml", ':4: jobs.nightly.grid: there is no file "b.yaml"'),
        ("a.yaml", "\n    - a.yaml\n    - b.yaml", ":6: jobs.nightly.grid.1: there is no file"),
        ("a.yaml", "[]", ":4: jobs.nightly.grid: is a list, but must be"),
        ("2h", "soon", ":6: jobs.nightly.timeout: must be a length of time"),
        ("retries", "retry", ':7: jobs.nightly.retry: unknown key. Did you mean "retries"'),
        ("retries: 1", "retries: true", ":7: jobs.nightly.retries: is true, but must be a whole"),
        ("grid.epochs: 500", "grid.epochs=500", ":8: jobs.nightly.set: .* is not a key"),
        ("https://", "file://", ":10: jobs.nightly.notify: must be a URL"),
        ("https://", "", ":10: jobs.nightly.notify: must be a URL"),
        ("example.org", "[s3cret]", ":10: jobs.nightly.notify: must be a URL"),
        ("nightly", "../nightly", ":3: jobs.../nightly: is not a job's name"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(project, old, new, message):
    project.file.write_text(GOOD.replace(old, new))
    with pytest.raises(InputError, match=f"jobs.yaml{message}") as caught:
        read_jobs(project.file)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("cron", "mended", "times"),
    [
        ("0 8 * * mon-sun", "mon-7", 365),
        ("0 8 * * fri-mon", "fri-7,0-mon", 209),
        ("0 22-2 * * *", "22-23,0-2", 5 * 365),
        ("0 8 * nov-feb *", "nov-12,1-feb", 120),
    ],
)
def test_a_backward_range_is_refused_with_a_remedy_that_works(project, cron, mended, times):
    project.write(cron=cron)
    with pytest.raises(InputError, match=f"runs backwards.* Write {mended}\\.$"):
        read_jobs(project.file)
    project.write(cron=re.sub(r"\w+-\w+", mended, cron))
    due = read_jobs(project.file)["nightly"].schedule.after(
        datetime(2026, 12, 31, 23, 59, tzinfo=UTC)
    )
    assert len(list(takewhile(lambda time: time.year == 2027, due))) == times


def test_the_schema_accepts_a_good_file_and_no_misspelt_key(project):
    project.file.write_text(GOOD)
    data, schema = read(project.file).data, JobsSpec.model_json_schema()
    jsonschema.validate(data, schema)
    data["jobs"]["nightly"]["retry"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data, schema)


def test_the_default_zone_is_the_machines(project):
    project.write(timezone=None)
    code = "import sys, pathlib, jobs.spec as s; print(s.read_jobs(pathlib.Path(sys.argv[1])))"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, project.file], env=os.environ | {"TZ": "Asia/Tokyo"}, text=True
    )
    assert "Asia/Tokyo" in printed


def test_edits_are_followed_and_a_broken_one_keeps_the_last_good_file(project, caplog):
    file = FollowedFile(project.file)
    project.write(cron="15 * * * *")
    assert file.jobs()["nightly"].spec.cron == "15 * * * *"
    project.write(cron="20 * * * *", grid="later.yaml")
    assert [file.jobs()["nightly"].spec.cron for _ in range(3)] == ["15 * * * *"] * 3
    assert caplog.text.count('there is no file "later.yaml"') == 1
    project.script({}, grid="later.yaml")
    assert file.jobs()["nightly"].spec.cron == "20 * * * *"
    project.file.unlink()
    assert file.jobs()["nightly"].spec.cron == "20 * * * *"


anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=4,
)
cron_fields = st.sampled_from(
    ["*", "1", "*/7", "L", "LW", "5L", "1#5", "mon", "29", "2", "1-3", "0/0"]
)
crons = st.lists(cron_fields, min_size=5, max_size=5).map(" ".join)
keys = st.sampled_from(JOB_KEYS)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(st.dictionaries(keys, anything, max_size=1), crons | st.just("@daily"), st.text())
def test_any_file_gives_a_schedule_or_a_located_error(project, changes, cron, name):
    job = {"grid": "a.yaml", "cron": cron} | changes
    text = json.dumps({"jobs": {name if len(name) > 3 else "a": job}}, ensure_ascii=False)
    project.file.write_text(text, encoding="utf-8")
    now = datetime(2027, 1, 4, tzinfo=UTC)
    try:
        (read_job,) = read_jobs(project.file).values()
    except InputError as error:
        assert str(error).startswith(f"{project.file}:")
    else:
        assert next(read_job.schedule.after(now)) > now


def test_the_manual_has_a_valid_example_and_every_key_and_field(project, pytestconfig):
    manual = (pytestconfig.rootpath / "docs" / "scheduling.md").read_text(encoding="utf-8")
    example = manual.split("```yaml")[1].split("```")[0]
    project.file.write_text(re.sub(r"grids/\w+", "a", example))
    assert list(read_jobs(project.file)) == ["nightly", "weekly"]
    names = [*JOB_KEYS, *Status, *(field.name for field in (*fields(Firing), *fields(GridRun)))]
    assert [name for name in names if f"`{name}`" not in manual] == []
