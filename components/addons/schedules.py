"""Jobs at set times."""

from __future__ import annotations

from collections.abc import Mapping

import pulumi

from gpuyard.components.addons.tenancy import Tenancy
from gpuyard.components.objects import create, manifest
from gpuyard.infra import jobs
from gpuyard.infra.spec.addons import Schedule


class Schedules(pulumi.ComponentResource):
    """A CronJob for each of one team's schedules."""

    def __init__(
        self,
        name: str,
        *,
        tenancy: Tenancy,
        schedules: Mapping[str, Schedule],
        opts: pulumi.ResourceOptions | None = None,
    ) -> None:
        super().__init__("gpuyard:index:Schedules", name, None, opts)
        for key, schedule in schedules.items():
            spec = jobs.cron_job_spec(
                tenancy.job_spec(schedule),
                jobs.labels(schedule),
                cron=schedule.cron,
                time_zone=schedule.time_zone,
            )
            body = manifest("batch/v1", "CronJob", key, tenancy.namespace, spec=spec)
            create(self, f"{name}.{key}", body, depends_on=list(tenancy.after))
        self.register_outputs({})
