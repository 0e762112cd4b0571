// A line between the host and a runtime; or, after an "m", a runtime's manifest.
#include "fuzz/targets.h"
#include "protocol/manifest.h"
#include "protocol/messages.h"

namespace dyno::fuzz {
namespace {

void read_protocol(std::string_view input) {
  if (input.starts_with('m')) {
    incompatibility(parse_manifest(input.substr(1), "input"));
    return;
  }
  const std::string line = protocol::encode(protocol::decode(input));
  require(line.find('\n') == std::string::npos, "a message is one line");
  std::string again;
  try {
    again = protocol::encode(protocol::decode(line));
  } catch (const Error&) {
    again.clear();
  }
  require(again == line, "a message that was read can be sent on unchanged");
}

template <size_t... Index>
std::vector<std::string> one_of_each_message(std::index_sequence<Index...> /*indices*/) {
  return {protocol::encode(protocol::Message(std::in_place_index<Index>))...};
}

std::vector<std::string> protocol_seeds() {
  std::vector<std::string> seeds =
      one_of_each_message(std::make_index_sequence<std::variant_size_v<protocol::Message>>());
  const Result result{.settings = {{"threads", 2}, {"plan", "a"}},
                      .value = 1.5,
                      .interval = Interval{1, 2},
                      .samples = {1, 2e30},
                      .warnings = {{WarningCode::kDrift, "message"}}};
  seeds.push_back(protocol::encode(protocol::Probed{{result}}));
  seeds.push_back(protocol::encode(protocol::Described{.gpus = {{"a", "b", 8, true, "c"}}}));
  seeds.push_back(protocol::encode(protocol::Scored{{1, 2}, {-0.5}}));
  seeds.emplace_back(R"(m{"format": 1, "id": "a", "version": "1", "protocol": 1, "rank": 0,
"platform": {"os": "linux", "arch": "x86_64"}, "backend": "cpu", "executable": "bin/a",
"llama": {"folder": "b"}, "files": {"bin/a": "00"}})");
  return seeds;
}

}  // namespace

const Target kProtocol{"protocol", read_protocol, protocol_seeds};

}  // namespace dyno::fuzz
