#pragma once

#include <string>

#include "base/json.h"
#include "measure/result.h"
#include "output/table.h"

namespace dyno {

enum class Format { kTable, kJson, kJsonLines, kCsv, kMarkdown };

// Throws UsageError.
Format parse_format(std::string_view name);

std::string render_run(const Run& run, Format format, const TerminalStyle& style);

// The style that suits standard output.
TerminalStyle output_style();

// Throws when standard output does not take it all, as on a full disk.
void print_output(std::string_view text);

}  // namespace dyno
