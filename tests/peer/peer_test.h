#pragma once

#include "base/os/environment.h"
#include "peer/llama_oracle.h"
#include "support/support.h"

namespace dyno::test {

inline Path real_model(const std::string& type) {
  return Path(DYNO_TEST_CACHE) / "models" / (type + ".gguf");
}

class PeerTest : public testing::Test {
 protected:
  void SetUp() override { require(oracle::is_installed(), "llama.cpp"); }

  static void require(bool present, const std::string& what) {
    if (present) return;
    if (environment_variable("CI") == "true") FAIL() << what << " is missing, and CI may not skip";
    GTEST_SKIP() << what << " is missing; see scripts/prepare-test-inputs.sh";
  }

  TemporaryFolder folder;
};

class RealModelTest : public PeerTest {
 protected:
  void SetUp() override {
    require(oracle::is_installed() && std::filesystem::exists(real_model("Q4_K_M")),
            "llama.cpp or the real model");
  }
};

inline std::string prose() {
  return read_file(Path(DYNO_TEST_DATA) / "prose.txt").value();
}

}  // namespace dyno::test
