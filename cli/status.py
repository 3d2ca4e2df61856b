"""`gpuyard status`."""

from datetime import UTC, datetime

from gpuyard.cli import options, output


def status(
    as_json: options.Json = False,
    team: options.TeamName = None,
    context: options.Context = None,
    kubeconfig: options.Kubeconfig = None,
) -> None:
    """Show your team's quota and jobs, and why each waiting job waits."""
    from gpuyard.client.status import status

    with output.errors():
        report = status(options.open_team(kubeconfig, context, team))
    if as_json:
        output.print_json(report)
        return
    output.table(
        "POOL|UNIT|USED|GUARANTEE|BORROWED|CEILING",
        ((p.pool, p.unit, p.used, p.guarantee, p.borrowed, p.ceiling) for p in report.pools),
    )
    print()
    if not report.jobs:
        print(f"{report.team} has no job running or waiting.")
        return
    output.table(
        "JOB|STATE|ASKS|POOL|AGE|WHY",
        (
            (
                job.name if job.kind == "Job" else f"{job.kind.lower()}/{job.name}",
                f"{job.stage}{f' #{job.place}' if job.place else ''}",
                output.counted(job.asks, job.unit) + " (low)" * (job.priority == "low"),
                job.pool,
                age(job.submitted),
                job.why,
            )
            for job in report.jobs
        ),
    )


def age(timestamp: str) -> str:
    seconds = max(int((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()), 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // n}{unit}" for unit, n in units if seconds >= 2 * n), f"{seconds}s")
