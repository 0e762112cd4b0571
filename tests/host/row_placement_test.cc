#include "formats/row_placement.h"

#include "formats/import_formats.h"
#include "support/support.h"

namespace dyno::test {
namespace {

constexpr const char* kTwoCudaCards =
    "ggml_cuda_init: found 2 CUDA devices:\n  Device 0: Big, compute capability 8.9, VMM: yes\n"
    "  Device 1: Small, compute capability 8.6, VMM: yes\n";
constexpr const char* kChipAndCard =
    "ggml_vulkan: 0 = Chip (drv) | uma: 1 | fp16: 1\nggml_vulkan: 1 = Card (drv) | uma: 0 | fp16: "
    "1\n";

// The device of a one-row table with these extra headings and cells.
std::string device_of(const std::string& before, const char* headings, const char* cells,
                      const char* after = "") {
  return results_in_log(fmt::format("{}| backend {} | test | t/s |\n| {} | tg8 | 2.5 |\n{}", before,
                                    headings, cells, after),
                        "")
      .back()
      .device;
}

TEST(RowPlacementTest, FollowsTheRowsOwnSettings) {
  for (const auto& [headings, cells, device] :
       {std::tuple{"", "CUDA", "Big + Small"},
        {"| sm", "CUDA | none", "Big"},
        {"| sm | main_gpu", "CUDA | none | 1", "Small"},
        {"| main_gpu", "CUDA | 1", "Big + Small"},
        {"| ts", "CUDA | 0.00/1.00", "Small"},
        {"| ts", "CUDA | 1.00", "Big"},
        {"| ts", "CUDA,RPC | 1.00/0.00/1.00", "Small + RPC"},
        {"| dev", "CUDA | CUDA1", "Small"},
        {"| dev | ts", "CUDA | CUDA1/CUDA0 | 0.00/1.00", "Big"},
        {"| dev", "CUDA | CUDA7", ""},
        {"| dev", "CUDA | none", "CPU"},
        {"| ngl", "CUDA | 0", "CPU"},
        {"| sm | nkvo", "CUDA | none | 1", "Big + CPU"},
        {"| sm | n_cpu_moe", "CUDA | none | 9", "Big + CPU"},
        {"| sm | ot", "CUDA | none | exps=CPU", "Big + CPU"},
        {"", "CPU", "CPU"},
        {"", "Vulkan", ""}}) {
    EXPECT_EQ(device_of(kTwoCudaCards, headings, cells), device) << headings << ": " << cells;
  }
}

TEST(RowPlacementTest, ReadsEachListing) {
  for (const auto& [listing, backend, device] :
       {std::tuple{kChipAndCard, "Vulkan", "Card (drv)"},
        {"Vulkan0: Chip (drv) | uma: 1 | fp16: 1\n", "Vulkan", "Chip (drv)"},
        {"ggml_vulkan: No devices found.\n", "Vulkan", "CPU"},
        {"0.01 I - CUDA0 : Card (9 MiB, 8 MiB free)\n0.01 I - CPU : Chip (9 MiB, 8 MiB free)\n",
         "CUDA", "Card"},
        {"  Device 0: AMD Radeon Graphics, gfx1036 (0x1036), VMM: no\n"
         "  Device 1: AMD Radeon Graphics, gfx906 (0x906), VMM: no\n"
         "  Device 2: AMD Radeon Graphics, gfx906 (0x906), VMM: no\n",
         "ROCm", "2x AMD Radeon Graphics"},
        {"| 0| [level_zero:gpu:0]| Intel Arc A750 Graphics| 1.3| 448| 1024| 32| 8096M| 1.3|\n",
         "SYCL", "Intel Arc A750 Graphics"},
        {"ggml_metal_device_init: GPU name:   MTL0 (Apple M9)\n", "MTL,BLAS", "Apple M9"},
        {"  Device 0: Card, compute capability 8.6\nggml_vulkan: 0 = Card (drv) | uma: 0 |\n",
         "CUDA,Vulkan", "Card"}}) {
    EXPECT_EQ(device_of(listing, "", backend), device) << listing;
  }
  EXPECT_EQ(device_of(kChipAndCard, "| dev", "Vulkan | Vulkan0"), "Chip (drv)");
  EXPECT_EQ(device_of(kChipAndCard, "", "Vulkan", "build: a (5000)\n"), "");
}

TEST(RowPlacementTest, UsesTheCommandAndTheLoaderOfThatRunAlone) {
  const std::string cards = kTwoCudaCards;
  EXPECT_EQ(device_of("$ llama-bench -m m.gguf \\\n --n-cpu-moe 9\n" + cards, "", "CUDA"),
            "Big + Small + CPU");
  EXPECT_EQ(device_of(cards + "load_tensors: offloaded 9/33 layers to GPU\n"
                              "load_tensors:  CUDA1 model buffer size = 9.00 MiB\n",
                      "", "CUDA"),
            "Small + CPU");
  EXPECT_EQ(device_of(cards + "| test | t/s |\n| tg8 | 1.5 |\n", "", "CUDA"), "");
}

TEST(RowPlacementTest, ReadsTheGpuInfoColumn) {
  const auto device = [](const char* gpus, Properties columns = {{"backends", "Vulkan"}}) {
    columns.insert({{"gpu_info", gpus}, {"cpu_info", "Chip"}});
    return place_row(columns, {}).device;
  };
  EXPECT_EQ(device("Card, Card"), "2x Card");
  EXPECT_EQ(device("Intel(R) UHD Graphics 770, Card 7900 XT/XTX"), "Card 7900 XT/XTX");
  EXPECT_EQ(device("Intel(R) Graphics, Card"), "");
  EXPECT_EQ(device(""), "Chip");
  EXPECT_FALSE(read_gpu_line("0.01 I - CPU : Chip (9 MiB, 8 MiB free)"));
  EXPECT_EQ(device("Card, 192.0.2.1:50052", {{"backends", "CUDA,RPC"}}), "Card + RPC");
  EXPECT_EQ(device("Card/Card", {{"cuda", true}}), "2x Card");
  EXPECT_EQ(device("", {{"vulkan", true}}), "");
}

TEST(RowPlacementTest, JudgesStoredResultsByTheirSettings) {
  const auto is_whole = [](Properties settings, const char* device = "Card") {
    settings.insert({{"backends", "CUDA"},
                     {"n_gpu_layers", 99},
                     {"devices", "auto"},
                     {"tensor_buft_overrides", "none"},
                     {"no_kv_offload", false}});
    return ran_wholly_on_one_gpu(
        {.backend = "llama-bench", .device = device, .settings = settings});
  };
  EXPECT_TRUE(is_whole({}));
  EXPECT_TRUE(is_whole({{"split_mode", "none"}, {"main_gpu", 1}}, "Card, Card"));
  EXPECT_TRUE(is_whole({{"split_mode", "none"}, {"main_gpu", 1}}));
  EXPECT_TRUE(is_whole({{"devices", "CUDA1"}}));
  EXPECT_FALSE(is_whole({}, "Card, Card"));
  EXPECT_FALSE(is_whole({{"tensor_split", "0/1/1"}}, "2x Card"));
  for (const Properties& settings : {Properties{{"devices", "none"}},
                                     {{"no_kv_offload", true}},
                                     {{"n_cpu_moe", 4}},
                                     {{"override_tensor", "exps=CPU"}},
                                     {{"command", "ik/llama-bench --fit 1"}}}) {
    EXPECT_FALSE(is_whole(settings)) << settings.begin()->first;
  }
  EXPECT_TRUE(ran_wholly_on_one_gpu({.backend = "cuda"}));
}

}  // namespace
}  // namespace dyno::test
