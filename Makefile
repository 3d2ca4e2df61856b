STACK ?= local
PYTHON ?= python3
BIN := .venv/bin

export AWS_EC2_METADATA_DISABLED ?= $(if $(filter local,$(STACK)),true,false)
export PULUMI_SKIP_UPDATE_CHECK := true

.PHONY: up down test e2e lint bench

ifeq ($(STACK),local)
up: .venv/.sandbox
	@$(BIN)/python -m gpuyard.sandbox up

down: .venv/.sandbox
	@$(BIN)/python -m gpuyard.sandbox down
else
# Your own pulumi, if you have one.
PULUMI = $(shell command -v pulumi || $(BIN)/python -c 'from gpuyard.sandbox import tools; print(tools.pulumi() / "pulumi")')
POLICY = --policy-pack policy $(addprefix --policy-pack-config ,$(wildcard policy/config/$(STACK).json))

up: .venv/.sandbox
	$(PULUMI) stack select --create $(STACK)
	$(PULUMI) up --stack $(STACK) $(POLICY)
	@echo "Submit a first job as a member of a team; docs/aws.md says how to get its kubeconfig:"
	@echo "  kubectl --kubeconfig TEAM.kubeconfig apply -f examples/job.yaml"

down: .venv/.sandbox
	@kept=$$($(PULUMI) stack output --stack $(STACK) retained 2>/dev/null); \
	$(PULUMI) destroy --stack $(STACK) && echo "These remain, and docs/storage.md says how to get them back: $${kept:-nothing}"
endif

test: .venv/.dev
	$(BIN)/pytest tests/unit -q -n 2 --dist loadfile

e2e: .venv/.dev
	$(BIN)/pytest tests/e2e -v -n 3 --dist loadfile

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ARGS)

# pip would compile the Pulumi SDKs on one core, and gpuyard's own modules not at all.
# Like pip, carry on past a dependency's file that does not compile.
.venv/.%: pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@echo "Installing gpuyard[$*] into .venv"
	@$(BIN)/pip install --quiet --no-compile --disable-pip-version-check --editable '.[$*]'
	@$(BIN)/python -m compileall -qq -j 0 .venv/lib src/gpuyard/*/ || true
	@touch $@ .venv/.sandbox
