#include <cstring>

#include "base/os/mapped_origin.h"
#include "plugin/admission.h"
#include "plugin/graph_pair.h"

namespace dyno::test {
namespace {

using plugin::mismatch_between;

TEST(PluginLoading, DeclinesAnotherVersionOrCommit) {
  EXPECT_EQ(mismatch_between({"1.1.1", ""}, {"1.1.1", "5fb8268"}), "");
  EXPECT_EQ(mismatch_between({"1.1.1", "5fb8268aa"}, {"1.1.1-dev", "5fb8268-dirty"}), "");
  EXPECT_EQ(mismatch_between({"1.1.1", "5fb8268aa"}, {"1.1.1", "unknown"}), "");
  EXPECT_THAT(mismatch_between({"1.1.1", ""}, {"1.1.10", "unknown"}),
              HasSubstr("compiled for ggml 1.1.1, and this program has 1.1.10"));
  EXPECT_THAT(mismatch_between({"1.1.1", "5fb8268aa"}, {"1.1.1", "0ce7ad3"}),
              HasSubstr("at commit 5fb8268, and this program has 0ce7ad3"));
}

TEST(PluginLoading, TellsItsOwnBuildFromOneThatMayFit) {
  EXPECT_TRUE(plugin::is_same_build({"1.1.1", "5fb8268aa"}, {"1.1.1", "5fb8268"}));
  EXPECT_TRUE(plugin::is_same_build({"1.1.1", ""}, {"1.1.1", "unknown"}));
  EXPECT_FALSE(plugin::is_same_build({"1.1.1", ""}, {"1.1.1", "5fb8268"}));
  EXPECT_FALSE(plugin::is_same_build({"1.1.1", "5fb8268aa"}, {"1.1.1", "unknown"}));
  EXPECT_FALSE(plugin::is_same_build({"1.1.0", ""}, {"1.1.1", "unknown"}));
}

class PluginWeightsTest : public testing::Test {
 protected:
  PluginWeightsTest() {
    Random random(3);
    for (char& byte : stored) byte = static_cast<char>(random.next());
    tensor->data = buffer.base();
    buffer.place(*tensor);
  }

  static std::span<const uint8_t> bytes_of(std::string_view text) {
    return {reinterpret_cast<const uint8_t*>(text.data()), text.size()};
  }
  std::string packed() const { return {reinterpret_cast<const char*>(buffer.base()), size}; }

  GraphPair pair{selected_kernel_set(), 1};
  std::unique_ptr<ggml_context, decltype(&ggml_free)> context{ggml_init({4096, nullptr, true}),
                                                              ggml_free};
  ggml_tensor* tensor = ggml_new_tensor_2d(context.get(), GGML_TYPE_Q4_0, 512, 50);
  size_t size = plugin::WeightBuffer::bytes_for(*tensor, selected_kernel_set());
  plugin::WeightBuffer buffer{static_cast<int64_t>(size), selected_kernel_set(), 2,
                              pair.plugin_context().team};
  std::string stored = std::string(ggml_nbytes(tensor), 0);
};

TEST_F(PluginWeightsTest, ArriveInPiecesAsTheyDoWhole) {
  buffer.write(*tensor, bytes_of(stored), 0);
  const std::string whole = packed();
  std::memset(buffer.base(), 0, size);
  buffer.write(*tensor, bytes_of(stored).subspan(1001), 1001);
  EXPECT_NE(packed(), whole);
  buffer.write(*tensor, bytes_of(stored).first(1001), 0);
  EXPECT_EQ(packed(), whole);
}

TEST_F(PluginWeightsTest, AreReadBackOnlyFromAMappedFile) {
  std::vector<uint8_t> again(100);
  buffer.write(*tensor, bytes_of(stored), 0);
  const std::string whole = packed();
  EXPECT_THAT(failure_of([&] { plugin::WeightBuffer::read(*tensor, again, 7); }),
              HasSubstr("mmap"));

  const TemporaryFolder folder;
  const MappedFile file(folder.write("a model.gguf", std::string(5000, 'x') + stored));
  buffer.write(*tensor, bytes_of(file.bytes().substr(5000)), 0);
  EXPECT_EQ(packed(), whole);
  EXPECT_EQ(file.bytes().substr(5000), stored);
  plugin::WeightBuffer::read(*tensor, again, 7);
  EXPECT_THAT(again, testing::ElementsAreArray(bytes_of(stored).subspan(7, 100)));

  folder.write("other", stored);
  std::filesystem::rename(folder / "other", file.path());
  EXPECT_FALSE(release_mapped_bytes(file.bytes().data(), 100));
}

}  // namespace
}  // namespace dyno::test
