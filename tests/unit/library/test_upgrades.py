import json

import pulumi

from gpuyard.components import objects
from gpuyard.stacks.program import main
from tests.support.identities import RECORD, identities, replaced
from tests.support.stacks import evaluated


def test_an_upgrade_from_the_recorded_release_replaces_nothing_precious():
    record = json.loads(RECORD.read_text())
    kinds = {urn.split("::")[2].rpartition(":")[2] for urn in record["identities"]}
    assert {"Cluster", "Namespace", "Bucket", "Key"} <= kinds

    now = identities(evaluated(main, record["config"], "prod"))
    assert replaced(record["identities"], now) == [], "give it an alias, or keep its name"


def namespace(token="x:index:Old", name="space", called="team-a", was=None):
    def program():
        aliases = [pulumi.Alias(type_=was)] if was else []
        parent = pulumi.ComponentResource(token, "p", None, pulumi.ResourceOptions(aliases=aliases))
        objects.create(parent, name, objects.manifest("v1", "Namespace", called))

    return identities(evaluated(program))


def test_a_new_name_or_parent_counts_as_a_replacement_unless_an_alias_covers_it():
    before = namespace()
    assert replaced(before, namespace(name="other"))
    assert replaced(before, namespace(called="team-b"))
    assert replaced(before, namespace(token="x:index:New"))
    assert not replaced(before, namespace(token="x:index:New", was="x:index:Old"))
