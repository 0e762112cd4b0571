#include "analysis/prediction/device_lookup.h"
#include "backends/registry.h"
#include "commands/tune/settings/choices.h"
#include "commands/tune/settings/findings.h"
#include "commands/tune/settings/recipe.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

std::vector<SettingChoices> invented_choices() {
  std::vector<SettingChoices> choices(3);
  for (const char* value : {"1", "2", "3", "4"}) {
    for (const size_t index : {0, 1, 2}) {
      choices[index].push_back({{std::string(1, 'a' + index), value}});
    }
  }
  return choices;
}

// Each setting has its own best value, and c=4 crashes.
double invented_speed(EngineSettings settings) {
  if (settings["c"] == "4") throw Error("out of memory");
  return (settings["a"] == "3" ? 1.3 : (settings["a"] == "1" ? 0.5 : 1)) *
         (settings["b"] == "1" ? 1.12 : 1) * (settings["c"].empty() ? 1 : 0.9);
}

TEST(SettingsRaceTest, FindsTheBestThroughNoiseInAFractionOfTheGridsRuns) {
  const auto allow_all = [](const EngineSettings&) { return true; };
  int found = 0;
  for (uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    size_t runs = 0;
    const auto measure = [&](const EngineSettings& settings) {
      ++runs;
      return invented_speed(settings) * (1 + 0.05 * random.symmetric());
    };
    SettingsRace race(invented_choices(), {measure, allow_all, [] { return 1000.0; }});
    race.run();
    found +=
        static_cast<int>(invented_speed(race.ranked_trials().front().settings) > 1.3 * 1.12 * 0.97);
    EXPECT_LT(runs, settings_grid(invented_choices(), allow_all).size() / 3);
    EXPECT_EQ(race.ranked_trials().back().failure, "out of memory");
  }
  EXPECT_GE(found, 37);
}

TEST(SettingsRaceTest, KeepsToItsBudgetAndOutlivesFailingDefaults) {
  int runs = 0;
  const auto measure = [&](const EngineSettings& settings) {
    ++runs;
    EXPECT_NE(settings, (EngineSettings{{"a", "1"}}));
    return settings.contains("a") ? invented_speed(settings) : throw Error("no room");
  };
  SettingsRace race(invented_choices(),
                    {measure, [](EngineSettings settings) { return settings["a"] != "1"; },
                     [&] { return 6.0 - runs; }});
  race.run();
  EXPECT_EQ(runs, 6);
  EXPECT_EQ(race.untried_changes(), 6);
  EXPECT_EQ(race.ranked_trials().front().settings.at("a"), "3");
}

// The race's winner then met the defaults, and was `ratios` times as fast in each pair.
SearchFindings confirmed_findings(const std::vector<double>& ratios) {
  const SettingsTrial winner{{{"ubatch", "128"}}, ratios};
  HeadToHead match{{{}, std::vector(ratios.size(), 1.0)}, winner};
  match.duel.run([](int /*pair*/) { return 1.0; }, [&](int pair) { return ratios[pair]; },
                 [&](int pairs) { return pairs < std::ssize(ratios); });
  return {.trials = {winner}, .confirmation = match, .is_finished = true};
}

TEST(SearchFindingsTest, RecommendsAWinnerOnlyIfItsConfirmationIsClear) {
  SearchFindings clear = confirmed_findings(std::vector(6, 1.5));
  EXPECT_EQ(clear.conclusion().code, AdviceCode::kBetterSettings);
  clear.disturbances = {{SearchStage::kSearch, {WarningCode::kOtherLoad, ""}}};
  EXPECT_EQ(clear.conclusion().code, AdviceCode::kBetterSettings);
  clear.disturbances = {{SearchStage::kConfirmation, {WarningCode::kOtherLoad, ""}}};
  EXPECT_EQ(clear.conclusion().code, AdviceCode::kUnconfirmed);

  SearchFindings noisy = confirmed_findings({0.8, 1.0, 1.1, 1.2, 1.3, 1.5});
  EXPECT_EQ(noisy.conclusion().code, AdviceCode::kDefaultsStand);
  EXPECT_THAT(noisy.confirmation.value().comparison(kDefaultThreshold).value().reason,
              testing::EndsWith("a larger -r."));
  noisy.is_finished = false;
  EXPECT_THAT(noisy.conclusion().message, HasSubstr("not confirmed: ubatch=128"));
}

TEST(SettingsSpaceTest, OffersOnlyWhatFitsAndKeepsAccuracyUnlessAllowed) {
  RecordingReporter reporter;
  const GgufModel model(describe_synthetic(parse_synthetic("Qwen3-30B-A3B"), false), "");
  SettingsSpace space{model,
                      {typical_host(), named_devices("2x RTX 3060 Ti")},
                      {{0, 4, 1, 5}, {}, 2, 2, 1, 2, 4},
                      {},
                      2048,
                      4096};
  const auto keys = [&](const Backend& backend) {
    std::set<std::string> all;
    for (const EngineSettings& settings :
         settings_grid(space.choices(backend),
                       [&](const EngineSettings& one) { return space.allows(one); })) {
      for (const auto& [key, value] : settings) all.insert(key == "cpu_mask" ? value : key);
    }
    return all;
  };
  EXPECT_THAT(keys(*make_backend(BackendSpec{"llama"}, reporter)),
              ElementsAre("0x1", "0x11", "0x33", "cpu_experts", "flash_attention", "gpu_layers",
                          "tensor_split", "threads", "ubatch"));
  EXPECT_FALSE(space.allows({{"gpu_layers", "49"}}));
  space.may_change_accuracy = true;
  EXPECT_THAT(keys(*make_tunable_backend({"ollama"}, reporter)),
              ElementsAre("flash_attention", "gpu_layers", "kv_type", "threads", "ubatch"));
  EXPECT_TRUE(space.splits_model({{"gpu_layers", "20"}}));
  EXPECT_FALSE(space.splits_model({{"gpu_layers", "49"}}));
}

TEST(SettingsRecipeTest, StatesItsSlotAndKeepsTheModelsContextUnlessItIsDivided) {
  RecordingReporter reporter;
  const TemporaryFolder folder;
  const Path file = folder / "my model.gguf";
  describe_synthetic(tiny_model("llama"), /*with_vocabulary=*/false).write(file);
  const ModelSource source(file.string(), reporter);
  const EngineSettings settings{
      {"tensor_split", "1/2"}, {"flash_attention", "0"}, {"kv_type", "q8_0"}, {"threads", "3"}};
  EXPECT_THAT(
      llama_server_recipe(source, settings, 4096).at(0).message,
      testing::EndsWith("my model.gguf' -np 1 -c 4096 -t 3 -fa off -ts 1,2 -ctk q8_0 -ctv q8_0"));
  EXPECT_THAT(ollama_recipe(source, settings, std::nullopt).at(0).message,
              testing::EndsWith("my model.gguf\"\nPARAMETER num_thread 3"));
}

TEST(SettingsRecipeTest, TheLayersFlagCountsDraftLayers) {
  GgufWriter writer = describe_synthetic(tiny_model("llama"), /*with_vocabulary=*/false);
  writer.set_integer("llama.nextn_predict_layers", 1);
  const TemporaryFolder folder;
  writer.write(folder / "model.gguf");
  const CostModel cost(GgufModel(folder / "model.gguf"), TensorType::kF16);
  const int all = cost.layer_count() + 1;
  EXPECT_EQ(cost.gpu_layers_flag(all), cost.shape().layers + 1);
  EXPECT_EQ(cost.offloaded_layers(all + 1), all);
  EXPECT_EQ(cost.gpu_layers_flag(0), 0);
}

}  // namespace
}  // namespace dyno::test
