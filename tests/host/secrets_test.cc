#include "base/secrets.h"

#include "support/support.h"

namespace dyno::test {
namespace {

TEST(SecretsTest, HidesEachWayOfPassingOne) {
  for (
      const auto& [typed, shown] : std::vector<std::pair<std::string, std::string>>{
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
          {"b '--hf-token' 'abc' --hf-token\tdef --hf-token \\\n ghi -p 8",
           "b '--hf-token' '[key]' --hf-token\t[key] --hf-token \\\n [key] -p 8"},
          {"c -u me:abc --proxy-user=me:def -- sshpass -pab.c ssh",
           "c -u me:[key] --proxy-user=me:[key] -- sshpass -p[key] ssh"},
          {"env https_proxy=http://me:a/b@box:3128 b",
           "env https_proxy=http://me:[key]@box:3128 b"},
          {"env HF_TOKEN_2=a&b PASS='$a' MYSQL_PWD='a'\"'\"'b c' b",
           "env HF_TOKEN_2=[key] PASS='[key]' MYSQL_PWD='[key]' b"},
          {"sh -c 'run --api-key abc' -p 8", "sh -c 'run --api-key [key]' -p 8"},
          {"-H 'authorization: token a' -H X-Api-Key:b -H \"Cookie: id=c\" http://x/?sig=d&n=1",
           "-H 'authorization: token [key]' -H X-Api-Key:[key] -H \"Cookie: [key]\" "
           "http://x/?sig=[key]&n=1"},
          {R"({"api_key":"a b","Authorization": "Bearer c"} ["--token","d"] api_key: e)",
           R"({"api_key":"[key]","Authorization": "Bearer [key]"} ["--token","[key]"] api_key: [key])"},
          {"cd x&&HF_TOKEN='a b' c -u me:1234 -H 'X-Access: Bearer d'",
           "cd x&&HF_TOKEN='[key]' c -u me:[key] -H 'X-Access: Bearer [key]'"},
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
        "docker run -u 1000:1000 -e PWD=/work http://box:8080/a@b; unknown token: x",
        "podman run image:tag@sha256:1234 pp512 @ d4096 hf_models-for-the-big-machine"}) {
    EXPECT_EQ(without_secrets(text), text);
  }
}

TEST(SecretsTest, HidesARememberedOneWhereverItIsRepeated) {
  remember_secrets_in("b --hf-token only-in-this-test");
  EXPECT_EQ(without_secrets("bad token 'only-in-this-test'"), "bad token '[key]'");
  EXPECT_EQ(without_secrets("GET /only%2Din%2Dthis%2Dtest failed"), "GET /[key] failed");
  EXPECT_EQ(without_secrets("no ONLY-IN-THIS-TEST here"), "no [key] here");
}

}  // namespace
}  // namespace dyno::test
