#include "backends/servers/private_ollama.h"

#include <nlohmann/json.hpp>

#include "backends/servers/server_api.h"
#include "base/error.h"
#include "base/os/child_process.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/os/local_port.h"
#include "base/os/process.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "model/arch/model_shape.h"

namespace dyno {
namespace {

// Its log goes to a file, since a pipe that nobody reads during a request would stall it.
constexpr const char* kLoggedServe = R"(exec "$0" serve >"$1" 2>&1)";

class PrivateOllama final : public Backend {
 public:
  PrivateOllama(const BackendSpec& spec, Reporter& reporter)
      : Backend(spec),
        home_(std::filesystem::absolute(cache_folder()) /
              fmt::format("ollama-{}", this_process_id())),
        host_(fmt::format("127.0.0.1:{}", free_local_port())),
        client_(make_server_backend(
            spec, make_ollama_api("http://" + host_, {.named = false, .reporter = reporter}))) {}
  PrivateOllama(const PrivateOllama&) = delete;
  PrivateOllama& operator=(const PrivateOllama&) = delete;

  ~PrivateOllama() override {
    server_.reset();
    std::error_code ignored;
    std::filesystem::remove_all(home_, ignored);
  }

  bool takes(const EngineSetting& setting) const override {
    return setting.ollama_option != nullptr || setting.ollama_variable != nullptr;
  }

  void prepare(const ModelSource& source, const Deadline& deadline) override {
    if (!find_program("ollama")) {
      throw Unavailable("settings are tried on a private Ollama, and there is no ollama on PATH.");
    }
    if (source.model().shard_count() > 1) {
      throw Unavailable("Ollama takes no split file. Join it with 'llama-gguf-split --merge'.");
    }
    link_model(source);
    serve({}, deadline);
    client_->prepare(ModelSource("tuned", ""), deadline);
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    serve(ollama_variables(workload.settings.value_or(EngineSettings{})), deadline);
    try {
      return client_->run_round(workload, deadline);
    } catch (const Error&) {
      server_.reset();  // Whatever went wrong must not count against the next settings.
      throw;
    }
  }

  std::unique_ptr<ChatSession> open_chat(const Workload& workload,
                                         const Deadline& deadline) override {
    serve(ollama_variables(workload.settings.value_or(EngineSettings{})), deadline);
    return client_->open_chat(workload, deadline);
  }

 private:
  // Writes the model into Ollama's store by hand, as a link, because `ollama create` would copy it.
  void link_model(const ModelSource& source) const {
    const Path blobs = home_ / "models/blobs";
    const Path file = source.file();
    std::filesystem::remove_all(home_);
    std::filesystem::create_directories(blobs);
    const auto layer = [](const char* type, const std::string& checksum, uintmax_t bytes) {
      return Json{{"mediaType", type}, {"digest", "sha256:" + checksum}, {"size", bytes}};
    };
    const std::string configuration = to_text(
        {{"model_format", "gguf"}, {"model_family", read_shape(source.model()).architecture}});
    write_file_atomically(blobs / ("sha256-" + sha256_of(configuration)), configuration);
    // Ollama checks a blob only when it fetches one, so the path can stand in for the contents.
    const std::string checksum = sha256_of(file.string());
    std::filesystem::create_symlink(file, blobs / ("sha256-" + checksum));
    const Json manifest = {
        {"schemaVersion", 2},
        {"mediaType", "application/vnd.docker.distribution.manifest.v2+json"},
        {"config", layer("application/vnd.docker.container.image.v1+json", sha256_of(configuration),
                         configuration.size())},
        {"layers", Json::array({layer("application/vnd.ollama.image.model", checksum,
                                      std::filesystem::file_size(file))})}};
    const Path manifests = home_ / "models/manifests/registry.ollama.ai/library/tuned";
    std::filesystem::create_directories(manifests);
    write_file_atomically(manifests / "latest", to_text(manifest));
  }

  void serve(const std::map<std::string, std::string>& variables, const Deadline& deadline) {
    if (server_ && variables == variables_) return;
    server_.reset();
    variables_ = variables;
    const Path log = home_ / "log";
    ProcessCommand command{{"sh", "-c", kLoggedServe, "ollama", log.string()}, variables};
    // An empty variable gives Ollama's default, whatever the user's shell has set.
    command.variables.insert({{"HOME", home_.string()},
                              {"OLLAMA_HOST", host_},
                              {"OLLAMA_MODELS", (home_ / "models").string()},
                              {"OLLAMA_NOPRUNE", "1"},
                              {"OLLAMA_NUM_PARALLEL", "1"},
                              {"OLLAMA_NO_CLOUD", "1"},
                              {"OLLAMA_FLASH_ATTENTION", ""},
                              {"OLLAMA_KV_CACHE_TYPE", ""}});
    server_.emplace(command);
    while (!fetch({"http://" + host_ + "/api/version"}, deadline).succeeded()) {
      server_->read_some(deadline);
      if (!server_->is_over()) continue;
      server_.reset();
      throw Error("Ollama did not start:\n{}", last_lines(read_file(log).value_or(""), 5));
    }
  }

  Path home_;
  std::string host_;
  std::unique_ptr<Backend> client_;
  std::map<std::string, std::string> variables_;
  std::optional<ChildProcess> server_;
};

}  // namespace

std::unique_ptr<Backend> make_private_ollama_backend(const BackendSpec& spec, Reporter& reporter) {
  return std::make_unique<PrivateOllama>(spec, reporter);
}

}  // namespace dyno
