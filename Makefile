PYTHON ?= python3
BIN := .venv/bin
# The GPU targets use the machine's own Python, which has a CUDA build of PyTorch.
GPU_PYTHON ?= $(PYTHON)

.PHONY: demo test lint corpus fuzz bench test-gpu bench-gpu examples

demo: .venv/.base
	-$(BIN)/fencepost check examples/pipeline.ptx
	$(BIN)/fencepost check examples/pipeline.fenced.ptx

test: lint
	$(BIN)/pytest -n auto --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

corpus: .venv/.corpus
	$(BIN)/pip install --quiet --no-deps tokenspeed-kernel-amd==0.1.4
	$(BIN)/pytest -m corpus -rs

FUZZ_SECONDS ?= 600
fuzz: .venv/.fuzz
	for target in ptx gfx1250 launch; do $(BIN)/python -m fuzz $$target -max_total_time=$(FUZZ_SECONDS) || exit 1; done

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

test-gpu:
	PYTHONPATH=src $(GPU_PYTHON) -m pytest -m gpu -rs

bench-gpu:
	for benchmark in benchmarks/gpu_*.py; do PYTHONPATH=src:. $(GPU_PYTHON) $$benchmark || exit 1; done

# The PTX is kept in the repository, so that the demo needs no CUDA toolkit.
NVCC_PTX = cd examples && nvcc -ptx -lineinfo -arch=compute_90a pipeline.cu $(1) -o $(2) && \
	sed -i 's|^\(\t.file\t[0-9]* "\).*/|\1|' $(2)
examples:
	$(call NVCC_PTX,,pipeline.ptx)
	$(call NVCC_PTX,-DFENCED,pipeline.fenced.ptx)

.venv/.base: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.test: .venv/.base
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

.venv/.corpus .venv/.fuzz .venv/.bench: .venv/.%: .venv/.test
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
