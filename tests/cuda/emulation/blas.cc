// Emulates cublasLtMatmul as its header describes it: D = alpha * op(A) * op(B) + beta * C,
// column-major. An algorithm enforces the alignments and the workspace that it was suggested for.
#include <cublasLt.h>

#include <cstring>
#include <numeric>

#include "cuda/emulation/blocks.h"
#include "cuda/emulation/machine.h"
#include "model/quant/half.h"

struct cublasLtContext {};

namespace dyno::cuda::emulation {
namespace {

constexpr int kAlgorithms = 3;

struct BlasMatrix {
  cudaDataType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  void require_at(const void* data) const {
    require_on_gpu(data, ((columns - 1) * leading + rows) * (type == CUDA_R_32F ? 4 : 2));
  }

  // Returns the values densely packed, by columns or by rows.
  std::vector<float> values(const void* data, bool by_columns) const {
    require_at(data);
    const auto to_float = type == CUDA_R_16F ? half_to_float : bfloat_to_float;
    std::vector<float> all(static_cast<size_t>(rows * columns));
    for (int64_t index = 0; index < rows * columns; ++index) {
      const int64_t offset = index / rows * leading + index % rows;
      all[by_columns ? index : index % rows * columns + index / rows] =
          type == CUDA_R_32F ? static_cast<const float*>(data)[offset]
                             : to_float(static_cast<const uint16_t*>(data)[offset]);
    }
    return all;
  }
};

struct BlasOperation {
  int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
};

// This serves both as a cuBLASLt preference and as an algorithm.
struct BlasTerms {
  uint64_t workspace_bytes = 0;
  uint32_t alignments[4] = {256, 256, 256, 256};
  int rank = 0;
};

template <class Own, class Handle>
Own& own_form(Handle handle) {
  return *reinterpret_cast<Own*>(handle);
}

template <class Own, class Handle>
cublasStatus_t create(Handle* handle, const Own& own) {
  *handle = reinterpret_cast<Handle>(new Own(own));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Own, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &own_form<Own>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <class Value>
cublasStatus_t set_attribute(Value& target, const void* source, size_t bytes) {
  if (bytes != sizeof target) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(&target, source, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

bool fit_together(const BlasOperation& operation, const BlasMatrix& a, const BlasMatrix& b,
                  const BlasMatrix& d) {
  const auto shape = [](const BlasMatrix& matrix, int32_t transpose) {
    return transpose == CUBLAS_OP_T ? std::pair(matrix.columns, matrix.rows)
                                    : std::pair(matrix.rows, matrix.columns);
  };
  const auto [rows, depth] = shape(a, operation.transposes[0]);
  return a.type == b.type && d.type == CUDA_R_32F && rows == d.rows &&
         shape(b, operation.transposes[1]) == std::pair(depth, d.columns);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" {

size_t cublasLtGetVersion() {
  return 130102;
}

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "the emulation refused";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, cublasLtContext{});
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<cublasLtContext>(handle);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t sums,
                                        cudaDataType_t factors) {
  return sums == CUBLAS_COMPUTE_32F && factors == CUDA_R_32F ? create(operation, BlasOperation{})
                                                             : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<BlasOperation>(operation);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  return set_attribute(
      own_form<BlasOperation>(operation).transposes[name - CUBLASLT_MATMUL_DESC_TRANSA], value,
      bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const BlasMatrix matrix{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return leading < matrix.rows ? CUBLAS_STATUS_INVALID_VALUE : create(layout, matrix);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<BlasMatrix>(layout);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, BlasTerms{});
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<BlasTerms>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  auto& terms = own_form<BlasTerms>(preference);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
    return set_attribute(terms.workspace_bytes, value, bytes);
  }
  return set_attribute(terms.alignments[name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES], value,
                       bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/,
                                              cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t found[], int* count) {
  if (!fit_together(own_form<BlasOperation>(operation), own_form<BlasMatrix>(a),
                    own_form<BlasMatrix>(b), own_form<BlasMatrix>(d))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (!machine.blas_has_algorithms) return CUBLAS_STATUS_NOT_SUPPORTED;
  *count = std::min(wanted, kAlgorithms);
  for (BlasTerms terms = own_form<BlasTerms>(preference); terms.rank < *count; ++terms.rank) {
    found[terms.rank] = {};
    std::memcpy(&found[terms.rank].algo, &terms, sizeof terms);
  }
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
  const BlasTerms terms = own_form<const BlasTerms>(algorithm);
  const auto is_aligned = [](const void* address, uint32_t bytes) {
    return reinterpret_cast<uintptr_t>(address) % bytes == 0;
  };
  if (!is_aligned(a, terms.alignments[0]) || !is_aligned(b, terms.alignments[1]) ||
      !is_aligned(c, terms.alignments[2]) || !is_aligned(d, terms.alignments[3]) ||
      !is_aligned(workspace, 256) || workspace_bytes < terms.workspace_bytes) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  require_on_gpu(workspace, workspace_bytes);
  ++machine.blas_matmuls;
  machine.last_algorithm = terms.rank;
  submit(stream, [=, own = own_form<BlasOperation>(operation),
                  left = own_form<BlasMatrix>(a_layout), right = own_form<BlasMatrix>(b_layout),
                  earlier = own_form<BlasMatrix>(c_layout), result = own_form<BlasMatrix>(d_layout),
                  scale = *static_cast<const float*>(alpha),
                  kept = *static_cast<const float*>(beta)] {
    const std::vector<float> rows = left.values(a, own.transposes[0] == CUBLAS_OP_T);
    const std::vector<float> columns = right.values(b, own.transposes[1] == CUBLAS_OP_N);
    const std::vector<float> added = earlier.values(c, /*by_columns=*/true);
    const int64_t depth = std::ssize(rows) / result.rows;
    result.require_at(d);
    for (int64_t index = 0; index < std::ssize(added); ++index) {
      const float* row = &rows[index % result.rows * depth];
      static_cast<float*>(d)[index / result.rows * result.leading + index % result.rows] =
          scale *
              std::inner_product(row, row + depth, &columns[index / result.rows * depth], 0.0F) +
          (kept == 0 ? 0 : kept * added[index]);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)

}  // namespace dyno::cuda::emulation
