"""Teams' data: how pods reach it, that nothing deletes it, and how it comes back."""

import re
from fnmatch import fnmatch

import pytest

from gpuyard.infra.model import SpecError
from tests.support.eks import KEPT, arn_of, id_of, left_by, small
from tests.support.stacks import captured

VISION = {"teams": {"vision": {"fileSystem": True}}}


def kept(stack):
    return [r for kind in KEPT for r in stack.of(kind) if r.retain]


def test_no_destroy_deletes_data_or_what_protects_it():
    stack = captured("prod")
    data = [
        r for r in stack if re.match(r"aws:(s3|ecr|kms)/|aws:efs/fileSystem|.*LogGroup", r.type)
    ]
    # That key encrypts only the cluster's own secrets, which go with it.
    assert [r for r in data if not r.retain] == [stack.one("Key", "gpuyard")]
    for volume in stack.of("PersistentVolume"):
        assert volume.get("spec.persistentVolumeReclaimPolicy") == "Retain"
    (default,) = [r for r in stack.of("StorageClass") if r.get("metadata.annotations")]
    assert default.inputs["reclaimPolicy"] == "Retain"
    assert {r.get("parameters.encrypted") for r in stack.of("StorageClass")} == {"true"}


def test_a_teams_bucket_images_and_files_are_encrypted_with_its_key():
    stack = small(VISION)
    key = arn_of(stack.one("Key", "gpuyard-vision"))
    (rule,) = stack.one("BucketServerSideEncryptionConfiguration").inputs["rules"]
    assert rule["applyServerSideEncryptionByDefault"]["kmsMasterKeyId"] == key
    assert stack.one("Repository").inputs["encryptionConfigurations"][0]["kmsKey"] == key
    assert stack.one("FileSystem").inputs["kmsKeyId"] == key


def test_each_volume_binds_to_its_own_teams_claim():
    stack = captured("prod")
    claims = stack.of("PersistentVolumeClaim")
    assert len(claims) == len(stack.outputs["teams"]) + 1
    for claim in claims:
        volume = stack.one("PersistentVolume", claim.get("spec.volumeName"))
        assert volume.get("spec.claimRef") == claim.inputs["metadata"]
    for team, output in stack.outputs["teams"].items():
        mount = stack.one("PersistentVolume", f"team-{team}.data").get("spec.csi.volumeAttributes")
        assert mount == {"bucketName": output["bucket"], "authenticationSource": "pod"}
    handles = [volume.get("spec.csi.volumeHandle") for volume in stack.of("PersistentVolume")]
    assert len(set(handles)) == len(handles)
    assert f"{id_of(stack.one('FileSystem'))}::{id_of(stack.one('AccessPoint'))}" in handles
    assert len(stack.of("MountTarget")) == 3


def test_a_pods_log_file_goes_to_its_teams_group():
    stack = captured("prod")
    files = stack.one("ConfigMap", "pod-logs").inputs["data"]
    config = dict(
        line.split(None, 1) for line in "".join(files.values()).splitlines() if " " in line
    )
    path = "/var/log/pods/team-vision_train.v2-0-x7k2p_0c9e-41/main/0.log"
    assert fnmatch(path, config["path"])
    assert not fnmatch("/var/log/pods/kube-system_team-vision_0c9e-41/main/0.log", config["path"])
    fields = re.match(config["regex"].replace("(?<", "(?P<"), path).groupdict()
    group, stream = (
        re.sub(r"\$(\w+)", lambda field: fields[field[1]], config[f"log_{it}_template"])
        for it in ("group", "stream")
    )
    assert stack.one("LogGroup", group).name == "gpuyard-vision.vision"
    assert stream == "train.v2-0-x7k2p.main"


def test_a_recreated_stack_imports_all_that_the_destroyed_one_left():
    first = small(VISION)
    assert not any(r.import_id for r in first)
    again = small(VISION, invokes=left_by(first))
    assert len(kept(first)) == 7
    assert {r.urn: r.import_id for r in again if r.import_id} == {
        r.urn: id_of(r) for r in kept(first)
    }
    assert all(again.by_urn[r.urn].inputs == r.inputs for r in kept(first))


def test_the_output_lists_what_remains_even_of_a_removed_team():
    first = small(VISION)
    lines = first.outputs["retained"]
    assert {line.rpartition(": ")[2] for line in lines[:-1]} == set(map(id_of, kept(first)))
    assert "EBS volumes" in lines[-1]
    assert small(invokes=left_by(first)).outputs["retained"] == lines


def test_a_renamed_team_keeps_its_data_and_a_new_one_gets_none_of_it():
    first = small(VISION)
    renamed = small(
        {"teams": {"cv": {"fileSystem": True}, "new": {}}, "cluster.formerNames": {"cv": "vision"}},
        invokes=left_by(first),
    )
    for resource in kept(first):
        if resource.kind != "LogGroup":
            assert renamed.by_urn[resource.urn].inputs == resource.inputs
    old, teams = first.outputs["teams"]["vision"], renamed.outputs["teams"]
    assert teams["cv"]["bucket"] == old["bucket"] != teams["new"]["bucket"]
    assert old["bucket"] in renamed.one("RolePolicy", "gpuyard-cv.pod").inputs["policy"]
    assert not any(r.import_id for r in renamed if r.name.startswith("gpuyard-new"))


def test_a_key_that_was_deleted_with_its_bucket_is_not_taken_back():
    key = small(VISION).one("Key", "gpuyard-vision")
    found = [{"resourceArn": arn_of(key), "tags": key.inputs["tags"]}]
    invokes = {"getResources": {"resourceTagMappingLists": found}}
    for state, imported in (("PendingDeletion", None), ("Enabled", id_of(key))):
        again = small(VISION, invokes=invokes | {"getKey": {"keyState": state}})
        assert again.by_urn[key.urn].import_id == imported


def test_two_keys_for_one_team_stop_the_update():
    key = small(VISION).one("Key", "gpuyard-vision")
    found = [{"resourceArn": arn_of(key) + end, "tags": key.inputs["tags"]} for end in "ab"]
    invokes = {
        "getResources": {"resourceTagMappingLists": found},
        "getKey": {"keyState": "Enabled"},
    }
    with pytest.raises(SpecError, match=r"team vision key.*remove the tag"):
        small(VISION, invokes=invokes)


def test_a_retained_ebs_volume_comes_back_as_a_claim_in_its_zone():
    stack = small(
        VISION | {"cluster.restoredVolumes": {"vision": {"home": "vol-0123abcd"}}},
        invokes={"getVolume": {"availabilityZone": "us-west-2c", "size": 40}},
    )
    claim = stack.one("PersistentVolumeClaim", "home", "team-vision")
    volume = stack.one("PersistentVolume", claim.get("spec.volumeName"))
    assert volume.get("spec.csi.volumeHandle") == "vol-0123abcd"
    assert (
        claim.get("spec.resources.requests") == volume.get("spec.capacity") == {"storage": "40Gi"}
    )
    (term,) = volume.get("spec.nodeAffinity.required.nodeSelectorTerms")
    assert term["matchExpressions"][0]["values"] == ["us-west-2c"]
