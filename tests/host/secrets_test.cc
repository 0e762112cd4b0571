#include "base/secrets.h"

#include "support/support.h"

namespace dyno::test {
namespace {

TEST(SecretsTest, HidesEachWayOfPassingOne) {
  for (const auto& [typed, shown] : std::vector<std::pair<std::string, std::string>>{
           {"llama-bench --hf-token abc -ngl 9", "llama-bench --hf-token [key] -ngl 9"},
           {"b -hft 'a b' --api-key=\"c d\"", "b -hft '[key]' --api-key=\"[key]\""},
           {"llama-bench=env HF_TOKEN=a\\ b run", "llama-bench=env HF_TOKEN=[key] run"},
           {"docker run -e 'PGPASSWORD=a b' image", "docker run -e 'PGPASSWORD=[key]' image"},
           {"env https_proxy=http://me:p@ss@box:3128 b",
            "env https_proxy=http://me:[key]@box:3128 b"},
           {"env all_proxy=me:pass@box:1080 b", "env all_proxy=me:[key]@box:1080 b"},
           {"get https://abc@box/x?token=d&n=1", "get https://[key]@box/x?token=[key]&n=1"},
           {"sshpass -p abc ssh box b -p 512", "sshpass -p [key] ssh box b -p 512"},
           {"-H 'Authorization: Bearer abc' -H 'X-Api-Key: d'",
            "-H 'Authorization: Bearer [key]' -H 'X-Api-Key: [key]'"},
           {"it said hf_abcdefghijklmnopqrstuvwxyz012345.", "it said [key]."}}) {
    EXPECT_EQ(without_secrets(typed), shown);
    EXPECT_EQ(without_secrets(shown), shown);
  }
}

TEST(SecretsTest, LeavesOrdinaryCommandsAlone) {
  for (const char* text :
       {"llama-server --max-tokens 9 --api-key-file keys.txt -ctk q8_0 --cache-type-k f16",
        "env HF_TOKEN_PATH=/run/t HF_TOKEN=$HF_TOKEN ssh me@box ssh://me@box llama-bench",
        "--override-kv tokenizer.ggml.add_bos_token=bool:false hf:owner/repo:Q4_K_M",
        "podman run image:tag@sha256:1234 pp512 @ d4096 hf_models-for-the-big-machine"}) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

TEST(SecretsTest, HidesARememberedOneWhereverItIsRepeated) {
  remember_secrets_in("b --hf-token only-in-this-test");
  EXPECT_EQ(without_secrets("bad token 'only-in-this-test'"), "bad token '[key]'");
}

}  // namespace
}  // namespace dyno::test
