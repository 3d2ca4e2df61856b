"""The stack file, as Pydantic models. `gpuyard.infra.spec.loading.load` reads one."""
