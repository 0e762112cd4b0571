#pragma once

#include "results/result.h"

namespace dyno {

// The name of a sweep's log: MODEL__ENVIRONMENT[__longctxN][__PART]...[__rpc].log
struct LogName {
  std::string model;  // This includes the shard number, if there is one.
  std::string environment;
  int64_t depth = 0;
  std::vector<std::string> parts{};  // Each is a setting, as in "fa1" or "ubatch-512".
  bool uses_rpc = false;

  std::string text() const;
  // Gives a result the model, the environment as its label, and the parts as settings.
  void apply(Result& result) const;
};

// Parses a file name with any extension. Gives nothing for a name of another form.
std::optional<LogName> parse_log_name(std::string_view file_name);

// Says why a row's own columns rule out that it used an RPC server. It is empty if the row may
// have.
std::string why_rpc_did_no_work(const Result& row, int servers);

}  // namespace dyno
