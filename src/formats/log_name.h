#pragma once

#include "results/result.h"

namespace dyno {

// MODEL__ENVIRONMENT[__longctxN][__PART]...[__rpc].log
struct LogName {
  std::string model;  // With its shard number, if it has one.
  std::string environment;
  int64_t depth = 0;
  std::vector<std::string> parts{};  // As in "fa1" or "ubatch-512".
  bool uses_rpc = false;

  std::string text() const;
  // Gives a result the model, the environment as its label, and the parts as settings.
  void apply(Result& result) const;
};

// Of a file with any extension. Nothing for a name of another form.
std::optional<LogName> parse_log_name(std::string_view file_name);

// Why a row cannot have used an RPC server, as its own columns show; empty if it may have.
std::string why_rpc_did_no_work(const Result& row, int servers);

}  // namespace dyno
