#include "hardware/gpu.h"

#include "base/units.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(GpuSurveyTest, AGpuWithoutAMemoryFigureSharesTheSystems) {
  EXPECT_THAT(parse_nvidia_smi("NVIDIA GB10, [N/A], 0000000F:01:00.0\r\nNVIDIA T4, 15360, "
                               "00000000:00:1E.0\nNo devices\n",
                               99),
              ElementsAre(Gpu{"NVIDIA GB10", 99, true, "000f:01:00.0"},
                          Gpu{"NVIDIA T4", 15 * kGibibyte, false, "0000:00:1e.0"}));
}

TEST(GpuSurveyTest, ReadsAmdAndIntelFromSysfs) {
  const TemporaryFolder root;
  const auto add = [&](const char* card, const char* bus,
                       const std::map<std::string, std::string>& files) {
    const Path device = Path("sys/devices") / bus;
    for (const auto& [name, content] : files) root.write(device / name, content + "\n");
    std::filesystem::create_directories(root / "sys/class/drm" / card);
    std::filesystem::create_directory_symlink(root / device,
                                              root / "sys/class/drm" / card / "device");
  };
  add("card0", "0000:c5:00.0",
      {{"vendor", "0x1002"},
       {"device", "0x1586"},
       {"mem_info_vram_total", "68719476736"},
       {"mem_info_gtt_total", "1000"}});
  add("card1", "0000:03:00.0",
      {{"vendor", "0x1002"},
       {"device", "0x744c"},
       {"mem_info_vram_total", "25769803776"},
       {"mem_info_gtt_total", "1000"}});
  add("card1-DP-1", "0000:03:00.0", {});
  add("card2", "0000:00:02.0", {{"vendor", "0x8086"}, {"device", "0xa780"}});
  add("card3", "0000:00:01.0", {{"vendor", "0x1a03"}, {"device", "0x2000"}});
  root.write("usr/share/misc/pci.ids",
             "1001  Other\n\t744c  Wrong\n1002  AMD\n# note\n\t744c  Navi 31\n");
  const std::string path = getenv("PATH");
  setenv("PATH", root.path().c_str(), 1);  // Without this machine's own nvidia-smi.
  const std::vector<Gpu> gpus = survey_gpus("Chip", 500, root.path()).gpus;
  setenv("PATH", path.c_str(), 1);
  EXPECT_THAT(gpus,
              ElementsAre(Gpu{"Intel GPU a780", 500, true, "0000:00:02.0"},
                          Gpu{"AMD Navi 31", 24 * kGibibyte, false, "0000:03:00.0"},
                          Gpu{"AMD Strix Halo", 64 * kGibibyte + 1000, true, "0000:c5:00.0"}));
}

TEST(GpuNamesTest, RatesOnlyTheVeryModel) {
  EXPECT_EQ(rated_gigabytes_per_second("NVIDIA GeForce RTX 4070 Ti SUPER"), 672);
  EXPECT_EQ(rated_gigabytes_per_second("Apple M2 Max"), 400);
  for (const char* name :
       {"NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA RTX A1000", "NVIDIA T400"}) {
    EXPECT_FALSE(rated_gigabytes_per_second(name)) << name;
  }
}

TEST(GpuNamesTest, IdenticalCardsAreCountedAndReadBack) {
  const std::string joined = join_gpu_names(std::vector(8, Gpu{"NVIDIA A100"}));
  EXPECT_EQ(joined, "8× NVIDIA A100");
  EXPECT_EQ(expand_gpu_name(joined), std::vector<std::string>(8, "NVIDIA A100"));
  EXPECT_THAT(expand_gpu_name("2x A"), ElementsAre("A", "A"));
  EXPECT_THAT(expand_gpu_name("7900 XTX"), ElementsAre("7900 XTX"));
}

}  // namespace
}  // namespace dyno::test
