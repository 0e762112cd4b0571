#include "formats/import_formats.h"

#include <algorithm>

#include "base/text.h"
#include "formats/bench_log.h"
#include "formats/log_name.h"
#include "formats/plain_text.h"
#include "formats/spelled_numbers.h"

namespace dyno {
namespace {

std::vector<Result> read_every_format(const ImportedFile& file) {
  std::vector<Result> results;
  for (const ImportFormat& format : kImportFormats) {
    std::vector<Result> own = format.read(file);
    if (own.empty()) continue;
    // A log of another program is not a llama-bench log that ends before its first result.
    if (results.size() == 1 && results[0].reason == kEndsBeforeFirstResult) results.clear();
    std::move(own.begin(), own.end(), std::back_inserter(results));
  }
  return results;
}

}  // namespace

std::vector<Result> results_in_log(std::string_view bytes, const std::string& file_name) {
  const ImportedFile file{plain_text(bytes), file_name};
  try {
    std::vector<Result> results = read_every_format(file);
    const std::optional<LogName> name = parse_log_name(file_name);
    const auto has_model = [](const Result& result) { return !result.model.empty(); };
    if (name && std::none_of(results.begin(), results.end(), has_model)) {
      for (Result& result : results) result.model = model_name_of_file(name->model);
    }
    return results;
  } catch (const AmbiguousNumber& doubt) {
    const std::string_view before =
        std::string_view(file.text).substr(0, file.text.find(doubt.number));
    throw Error("{}, line {}: {}", file_name, 1 + std::count(before.begin(), before.end(), '\n'),
                doubt.what());
  }
}

}  // namespace dyno
