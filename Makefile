# A thin front for the CMake presets.

.PHONY: all run cuda cuda-bundle llama-runtime plugin package test fuzz sanitize test-arm64 \
        check-macos lint format clean
.NOTPARALLEL:

# Builds a runtime that depends on outside tools, if it is configured. If that fails, it prints $(2).
optional_runtime = @if cmake --build build --target help | grep -q '^$(1):'; then \
	  cmake --build build --target $(1) || echo "$(2)" >&2; fi

PORTABLE := OFF
package cuda-bundle: PORTABLE := ON

all:
	@scripts/install-packages.sh build
	cmake --preset release --log-level=WARNING -DDYNO_CUDA_PORTABLE=$(PORTABLE)
	cmake --build --preset release
	$(call optional_runtime,llm-dyno-llama,The installed llama.cpp gets no runtime; --backend llama-bench still works.)
	$(call optional_runtime,llm-dyno-cuda,The cuda runtime did not build; all else works. docs/cuda.md says which toolkits it takes.)

run: all
	build/bin/llm-dyno checkup

cuda:
	@scripts/install-packages.sh build
	cmake --preset release --log-level=WARNING -DDYNO_CUDA=ON -DDYNO_CUDA_PORTABLE=$(PORTABLE)
	cmake --build --preset release

cuda-bundle:
	@scripts/install-packages.sh build test
	cmake --preset test --log-level=WARNING -DDYNO_CUDA=ON -DDYNO_CUDA_PORTABLE=$(PORTABLE)
	cmake --build --preset test --target cuda-bundle

llama-runtime:
	@test -n "$$LLAMA" || { echo "Name llama.cpp's build folder: make llama-runtime LLAMA=FOLDER" >&2; exit 2; }
	@scripts/install-packages.sh build
	cmake --preset release --log-level=WARNING -DDYNO_LLAMA="$$LLAMA"
	cmake --build --preset release --target llm-dyno llm-dyno-llama

plugin:
	@test -n "$$GGML" || { echo "Name llama.cpp's or ggml's source folder: make plugin GGML=FOLDER" >&2; exit 2; }
	@$(MAKE) --no-print-directory all
	build/bin/llm-dyno exec --source "$$GGML" --tuning disabled -- printenv GGML_BACKEND_PATH

package: all
	@scripts/install-packages.sh package
	cpack --config build/CPackConfig.cmake

test:
	@scripts/install-packages.sh build package test
	@scripts/prepare-test-inputs.sh
	cmake --preset test --log-level=WARNING
	cmake --build --preset test
	ctest --preset test

sanitize:
	@scripts/install-packages.sh build test
	cmake --preset sanitize --log-level=WARNING
	cmake --build --preset sanitize
	ctest --preset sanitize
	cmake --preset threads --log-level=WARNING
	cmake --build --preset threads
	ctest --preset threads

fuzz:
	@scripts/install-packages.sh build fuzz
	cmake --preset fuzz --log-level=WARNING
	cmake --build --preset fuzz
	scripts/fuzz.sh

test-arm64:
	@scripts/install-packages.sh build test arm64
	cmake --preset arm64 --log-level=WARNING
	cmake --build --preset arm64
	ctest --preset arm64

check-macos:
	@scripts/install-packages.sh build test
	scripts/check-macos.sh

lint:
	@scripts/install-packages.sh build test arm64 lint
	scripts/lint.sh

format:
	git ls-files -z '*.cc' '*.cu' '*.h' | xargs -0 clang-format -i

clean:
	rm -rf build
