# make demo [IMAGE=photo.jpg]   find the edges of a photograph, beside torch
# make waves [ARGS=--help]      a wave through a lens, beside torch.compile
# make invert [ARGS=--help]     recover the speeds under the ground from echoes
# make heat [ARGS=--help]       heat on a plate, beside torch.compile
# make calibrate [ARGS=--help]  exact percentiles of a network's activations, beside torch
# make returns [ARGS=--help]    returns and advantages of episodes, beside a Python loop
# make grpo [ARGS=--help]       a policy loss over a large vocabulary, beside torch.compile
# make route_tokens             tokens to experts and back in one CUDA graph, beside torch
# make register_images          recover a rotation and shift by descending 1 - ssim
# make big_file [ARGS=FILE.npy] the moments and histogram of a file of any size
# make heat_distributed         heat on a plate that RANKS=2 processes share
# make test [ARGS='-k sum']     the tests; those that need a GPU skip without one
# make test-gpu                 the same, but a missing GPU is a failure
# make sanitize [TOOLS=...]     the kernels' tests under compute-sanitizer
# make bench [FILTER=stencil]   the benchmark
# make survey [ARGS=--help]     every operator on random shapes, dtypes and layouts
# make bench-accelerate         other projects' programs and single calls, with accelerate() off and on
# make bench-cpu [FILTER=sum]   the benchmark of the CPU kernels
# make lessons [FILTER=warps]   the CUDA lessons, from naive kernels to ours
# make lint                     ruff, mypy, clang-format and clang-tidy

PYTHON ?= python3
RANKS ?= 2
TOOLS ?= memcheck racecheck
export PYTHONPATH := $(CURDIR)/python$(if $(PYTHONPATH),:$(PYTHONPATH))
export IMAGE FILTER

# Sets $py to a Python that has torch and these extras, and builds the library for its torch.
prepare = py=$$($(PYTHON) -m scripts.environment $(1)) && "$$py" -m scripts.build

SANITIZED = tests/operators tests/contract/test_values.py --ignore=tests/operators/pipeline \
            --ignore=tests/operators/stencil/test_distributed_stencil.py \
            --ignore=tests/operators/reduce/test_rounding.py
# These need the caching allocator or the profiler, fail on purpose, are too slow under the sanitizer,
# or wait for the release of a tensor that its host backtraces keep alive.
UNSANITIZED = graph or memory_does or profiler or fill_the_device or under_load or small_grids_give \
              or promotion_follows_the_expression or stop_the_gpu or ctrl_c or is_quick \
              or the_peak_keeps or two_results_share

EXAMPLES = waves invert heat calibrate returns grpo route_tokens register_images big_file

.PHONY: demo $(EXAMPLES) heat_distributed test test-gpu sanitize bench survey bench-accelerate bench-cpu lessons lint build clean

demo:
	@$(call prepare,demo) && "$$py" examples/edges.py $${IMAGE:+-- "$$IMAGE"}

$(EXAMPLES):
	@$(call prepare,demo) && "$$py" examples/$@.py $(ARGS)

heat_distributed:
	@$(call prepare,demo) && "$$py" -m torch.distributed.run --standalone --nproc-per-node=$(RANKS) \
	  examples/$@.py $(ARGS)

test:
	@$(call prepare,test demo bench) && "$$py" -m pytest $(ARGS)

test-gpu:
	@$(call prepare,test demo bench) && "$$py" -m pytest --require-gpu $(ARGS)

# Without the caching allocator, each tensor ends where its allocation does. Initcheck must also see
# what torch's kernels write.
sanitize:
	@$(call prepare,test) && for tool in $(TOOLS); do \
	  ours=$$([ $$tool = initcheck ] || echo --kernel-name kns=cudacourse --kernel-name kne=evolve); \
	  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    --target-processes all $$ours "$$py" -m pytest --require-gpu -m gpu \
	    --hypothesis-profile brief -k 'not ($(UNSANITIZED))' $(SANITIZED) $(ARGS) || exit; \
	done

bench:
	@$(call prepare,bench) && "$$py" -m benchmarks -- "$$FILTER"

survey:
	@$(call prepare,bench) && "$$py" -m benchmarks.survey $(ARGS)

bench-accelerate:
	@$(call prepare,bench programs) && "$$py" -m benchmarks.accelerate $(ARGS)

bench-cpu:
	@$(call prepare,bench) && "$$py" -m benchmarks.cpu -- "$$FILTER"

lessons:
	@$(call prepare,bench) && "$$py" -m lessons -- "$$FILTER"

lint:
	@$(call prepare,lint test demo bench) && "$$py" -m scripts.lint

build:
	@$(call prepare,)

clean:
	rm -rf build python/cudacourse/lib python/cudacourse/include
