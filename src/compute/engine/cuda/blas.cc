// cuBLASLt is column-major, so each of our rows is a column to it. It sees the weights as columns x
// rows, and the activations as columns x tokens. The transposed weights times the activations give
// rows x tokens, which is the layout of our outputs.
#include "compute/engine/cuda/blas.h"

#include "base/error.h"

namespace dyno::cuda {
namespace {

void check_blas(cublasStatus_t status, const char* purpose) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail_for_memory(purpose);
  throw Error("cuBLASLt could not {}: {}. CUBLASLT_LOG_LEVEL=1 makes it say why.", purpose,
              cublasLtGetStatusString(status));
}

// Unless it is told the real alignment, cuBLASLt suggests algorithms that need 256 bytes.
uint32_t alignment_of(const void* address) {
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) | 256;
  return static_cast<uint32_t>(bits & -bits);
}

}  // namespace

Blas::Blas(Memory& memory) : workspace_(memory.take<uint8_t>(kWorkspaceBytes)) {
  cublasLtHandle_t handle = nullptr;
  check_blas(cublasLtCreate(&handle), "start");
  handle_.reset(handle);
  cublasLtMatmulDesc_t operation = nullptr;
  check_blas(cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F),
             "describe a matmul");
  operation_.reset(operation);
  const int32_t transposed = CUBLAS_OP_T;
  check_blas(cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transposed,
                                            sizeof transposed),
             "transpose the weights");
}

Blas::Layout Blas::make_layout(RowForm form, int rows, int columns, int leading) {
  const cudaDataType short_type = form == RowForm::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
  cublasLtMatrixLayout_t layout = nullptr;
  check_blas(
      cublasLtMatrixLayoutCreate(&layout, form == RowForm::kFloat32 ? CUDA_R_32F : short_type, rows,
                                 columns, leading),
      "describe a matrix");
  return Layout(layout);
}

void Blas::find_algorithms(uint32_t input_alignment, uint32_t output_alignment,
                           Setup& setup) const {
  cublasLtMatmulPreference_t preference = nullptr;
  check_blas(cublasLtMatmulPreferenceCreate(&preference), "make a preference");
  const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> owner(preference);
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
    check_blas(cublasLtMatmulPreferenceSetAttribute(preference, name, &value, sizeof value),
               "set a preference");
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, input_alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, input_alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, output_alignment);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, output_alignment);
  cublasLtMatmulHeuristicResult_t found[kMaxAlgorithms]{};
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle_.get(), operation_.get(), setup.weights.get(), setup.inputs.get(), setup.outputs.get(),
      setup.outputs.get(), preference, kMaxAlgorithms, found, &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
  check_blas(status, "suggest an algorithm");
  for (int index = 0; index < count; ++index) {
    if (found[index].state == CUBLAS_STATUS_SUCCESS) setup.algorithms.push_back(found[index].algo);
  }
}

const Blas::Setup& Blas::set_up(const BlasMatmul& matmul) {
  const uint32_t input_alignment =
      std::min(alignment_of(matmul.weights), alignment_of(matmul.inputs));
  const uint32_t output_alignment = alignment_of(matmul.outputs);
  const std::array<int64_t, 7> key{
      static_cast<int>(matmul.form), matmul.rows,     matmul.columns,  matmul.tokens,
      matmul.output_stride,          input_alignment, output_alignment};
  if (const auto known = setups_.find(key); known != setups_.end()) return known->second;
  Setup setup{make_layout(matmul.form, matmul.columns, matmul.rows, matmul.columns),
              make_layout(matmul.form, matmul.columns, matmul.tokens, matmul.columns),
              make_layout(RowForm::kFloat32, matmul.rows, matmul.tokens, matmul.output_stride)};
  find_algorithms(input_alignment, output_alignment, setup);
  return setups_.emplace(key, std::move(setup)).first->second;
}

void Blas::run(const BlasMatmul& matmul, cudaStream_t stream) {
  const Setup& setup = set_up(matmul);
  const cublasLtMatmulAlgo_t& algorithm =
      setup.algorithms.at(matmul.algorithm < std::ssize(setup.algorithms) ? matmul.algorithm : 0);
  const float one = 1;
  const float kept = matmul.accumulate ? 1 : 0;
  check_blas(cublasLtMatmul(handle_.get(), operation_.get(), &one, matmul.weights,
                            setup.weights.get(), matmul.inputs, setup.inputs.get(), &kept,
                            matmul.outputs, setup.outputs.get(), matmul.outputs,
                            setup.outputs.get(), &algorithm, workspace_, kWorkspaceBytes, stream),
             "multiply");
}

}  // namespace dyno::cuda
