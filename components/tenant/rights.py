"""What a member may do."""

from gpuyard.components.objects import Manifest, rule

READ = "get list watch"
WRITE = f"{READ} create update patch delete deletecollection"


def member_rules(space: str) -> list[Manifest]:
    """Members cannot write Pods: the VPC CNI does not enforce network policy on ownerless ones,
    and removing a Pod's scheduling gate would skip the queue.
    """
    return [
        rule("batch", "jobs cronjobs", WRITE),
        rule("jobset.x-k8s.io", "jobsets", WRITE),
        rule("apps", "deployments statefulsets", WRITE),
        rule("apps", "deployments/scale statefulsets/scale", "get update patch"),
        rule("apps", "replicasets controllerrevisions", READ),
        rule("autoscaling", "horizontalpodautoscalers", WRITE),
        rule("", "configmaps secrets services persistentvolumeclaims", WRITE),
        rule("", "pods", f"{READ} delete deletecollection"),
        rule("", "pods/log", "get"),
        rule("", "pods/exec pods/attach pods/portforward", "get create"),
        rule("", "events limitranges serviceaccounts", READ),
        rule("", "namespaces", "get", space),
        rule("events.k8s.io", "events", READ),
        rule("discovery.k8s.io", "endpointslices", READ),
        rule("networking.k8s.io", "networkpolicies", READ),
        rule("metrics.k8s.io", "pods", "get list"),
        rule("kueue.x-k8s.io", "localqueues workloads", READ),
    ]
